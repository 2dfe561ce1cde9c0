executable('placement', 'placement.cpp', dependencies: internal_dep, build_by_default: false)
