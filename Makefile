# A thin front for CMake. `make` only builds; the other targets first install what they need.
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
MAKEFLAGS += --no-print-directory

build_with = cmake -S . -B $(BUILD) --log-level=WARNING -DZS_TESTS=$(1) $(CMAKE_FLAGS) >/dev/null \
	&& cmake --build $(BUILD) -j $(JOBS)

.PHONY: all demo test bench fuzz package install clean
.NOTPARALLEL:

all:
	@scripts/packages check build
	@$(call build_with,OFF)

demo:
	@scripts/packages install build
	@$(call build_with,OFF)
	@scripts/demo $(BUILD)

test:
	@scripts/packages install test
	@$(call build_with,ON)
	@scripts/run-tests $(BUILD) -j $(JOBS)

bench:
	@scripts/packages install bench
	@$(call build_with,ON)
	@for part in $(or $(PARTS),tracing $(filter-out tracing,$(patsubst bench/bench_%.py,%,$(wildcard bench/bench_*.py)))); \
		do python3 -B bench/bench_$$part.py $(BUILD) || exit; done

fuzz:
	@scripts/packages install lint
	@$(call build_with,ON)
	@scripts/fuzz

package:
	@scripts/packages install package
	@$(call build_with,OFF)
	@cmake --build $(BUILD) --target package

install: all
	@cmake --install $(BUILD) $(if $(PREFIX),--prefix $(PREFIX))

clean:
	rm -rf $(BUILD)
