// Text on its way to a terminal, above all the names that drivers give.
#include <doctest/doctest.h>

#include "commands/devices.hpp"
#include "terminal/text.hpp"

using namespace tessera::cli;

TEST_CASE("printable keeps text and escapes the rest") {
  CHECK(printable("Radeon™ é 显卡 🙂") == "Radeon™ é 显卡 🙂");
  CHECK(printable("a\x1b[2J\n\x7f") == "a\\x1b[2J\\x0a\\x7f");
  CHECK(printable(std::string("a\0z", 3)) == "a\\x00z");
  CHECK(printable("\xc2\x9b") == "\\xc2\\x9b");           // a C1 control
  CHECK(printable("\xff\xe2\x84") == "\\xff\\xe2\\x84");  // stray and cut short
  CHECK(printable("\xe0\x80\xaf") == "\\xe0\\x80\\xaf");  // overlong
  CHECK(printable("\xed\xa0\x80") == "\\xed\\xa0\\x80");  // a surrogate
  CHECK(printable("\xe2\x80\xa8") == "\\xe2\\x80\\xa8");  // a line separator
}

TEST_CASE("wrapping and shortening count characters, not bytes") {
  CHECK(shortened("ééééééé", 5) == "éé...");
  CHECK(shortened("ééééé", 5) == "ééééé");
  CHECK(wrapped("> ", "éééééééééé ééééééééé end", 22) == "> éééééééééé ééééééééé\n  end\n");
  CHECK(wrapped("", std::string(25, 'x'), 20) == std::string(20, 'x') + "\nxxxxx\n");
}

TEST_CASE("quantities have three digits") {
  CHECK(format_number(9.9996) == "10.0");
  CHECK(format_number(0.012345) == "0.0123");
  CHECK(format_number(54321.4) == "54321");
  CHECK(format_seconds(0.00341) == "3.41 ms");
  CHECK(format_seconds(0.99999) == "1.00 s");
  CHECK(format_bytes(12 * 1024 * 1024) == "12.0 MiB");
}

TEST_CASE("no text from a driver can steer the terminal or overrun the page") {
  const std::string odd = "odd\x1b]0;title\a\r\xff" + std::string(300, 'x');
  Machine machine;
  machine.platforms.push_back({0, odd, odd, odd, odd});
  DeviceInfo& device = machine.devices.emplace_back();
  device.id = "0:0";
  device.name = device.vendor = device.driver = device.reason = odd;
  const std::string listing = device_listing(machine);
  CHECK(listing.find("0:0   odd\\x1b]0;title\\x07\\x0d\\xff") != std::string::npos);
  for (const std::string& line : split(listing, '\n')) {
    CHECK(printable(line) == line);
    CHECK(width_of(line) <= page_width);
  }
}
