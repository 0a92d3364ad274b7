# SPDX-License-Identifier: BSD-3-Clause
# A thin front to meson. Each target first installs the Debian packages that it lacks.
PYTHON := /usr/bin/python3
PYTEST := $(PYTHON) -m pytest -q -rs -p no:cacheprovider
NEED := .ci/install

.PHONY: all demo test test-sanitized test-vm lint bench clean configure-tests

all:
	@$(NEED) build
	@test -e build/build.ninja || meson setup build
	@ninja -C build

demo: all
	build/sonde demo

configure-tests:
	@$(NEED) build test
	@test -e build/build.ninja || meson setup build
	@meson configure build -Dtests=enabled
	@ninja -C build

test: configure-tests
	meson test -C build --verbose
	$(PYTEST) tests/system

test-sanitized:
	@$(NEED) build test
	@test -e build-asan/build.ninja || meson setup build-asan -Dtests=enabled -Dwerror=true \
		-Db_sanitize=address,undefined -Dc_args=-fno-sanitize-recover=all
	meson test -C build-asan --verbose

test-vm: configure-tests
	@$(NEED) vm
	$(PYTEST) tests/vm

lint: configure-tests
	@$(NEED) lint
	.ci/lint

bench: configure-tests
	@$(NEED) bench
	PYTHONPATH=tests $(PYTHON) -m bench $(ONLY)

clean:
	rm -rf build build-asan
