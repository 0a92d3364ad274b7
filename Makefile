# SPDX-License-Identifier: BSD-3-Clause
# A thin front to meson. Each target first installs the Debian packages that it lacks.
PYTHON := /usr/bin/python3
PYTEST := $(PYTHON) -m pytest -q -rs -p no:cacheprovider
NEED := .ci/install
NEED_DPDK = $(if $(filter disabled,$(DPDK)),true,$(NEED) --if-offered dpdk)
FUZZ_S := 10
SOAK_S := 1200
SUITE := trixie
# auto: with DPDK if the distribution has a recent one. Or enabled, or disabled.
DPDK := auto

.PHONY: all demo install deb test test-sanitized test-races test-vm test-install test-debian
.PHONY: test-scenarios test-fabric test-kubernetes test-pytorch test-oldest test-aarch64
.PHONY: docs fuzz soak lint bench clean configure-tests

all:
	@$(NEED) build
	@test -e build/build.ninja || { $(NEED_DPDK) && meson setup build -Ddpdk=$(DPDK); }
	@ninja -C build

demo: all
	build/sonde demo

docs: all
	$(PYTHON) -B docs/man/make_reference.py build >docs/commands.md

install: all
	meson install -C build
	@test -n "$(DESTDIR)" || ldconfig

# dpkg wants debian/ at the top of a tree, and writes its packages beside that tree.
deb:
	@$(NEED) build deb
	@$(NEED_DPDK)
	rm -rf build-deb
	mkdir -p build-deb/sonde
	cp -r LICENSE README.md meson.build meson_options.txt app config docs lib pktgen build-deb/sonde
	cp -rL config/debian build-deb/sonde
	cd build-deb/sonde && dpkg-buildpackage --build=binary --no-sign $$(test $(DPDK) = enabled || \
		{ test $(DPDK) = auto && pkg-config 'libdpdk >= 22.11' libxdp; } || echo -Ppkg.sonde.nodpdk)
	@ls build-deb/*.deb

configure-tests:
	@$(NEED) build test
	@test -e build/build.ninja || { $(NEED_DPDK) && meson setup build -Ddpdk=$(DPDK); }
	@meson configure build -Dtests=enabled
	@ninja -C build

test: configure-tests
	meson test -C build --verbose
	$(PYTEST) -n 6 tests/system tests/compat

test-sanitized:
	@$(NEED) build dpdk test
	@test -e build-asan/build.ninja || meson setup build-asan -Dtests=enabled -Dwerror=true \
		-Db_sanitize=address,undefined -Dc_args=-fno-sanitize-recover=all
	meson test -C build-asan --verbose
	ninja -C build-asan
	SONDE_BUILD=$(CURDIR)/build-asan SONDE_SANITIZED=1 HWLOC_COMPONENTS=-pci \
		$(PYTEST) -n 2 $(patsubst %,tests/system/test_%.py,fleet queries guard scheduler scheduler_zmq)

# GLib before 2.76 hands memory between threads under locks that the sanitizer cannot see.
test-races:
	@$(NEED) build dpdk test
	@test -e build-tsan/build.ninja || meson setup build-tsan -Dtests=enabled -Db_sanitize=thread
	ninja -C build-tsan sonde sonded tests/unit/client/print_readings
	meson test -C build-tsan --verbose race_ring race_segment
	SONDE_BUILD=$(CURDIR)/build-tsan G_SLICE=always-malloc \
		TSAN_OPTIONS='halt_on_error=1 suppressions=$(CURDIR)/tests/race/libraries.supp' \
		$(PYTEST) -n 2 tests/system/test_pair.py

fuzz:
	@$(NEED) build dpdk test fuzz
	@test -e build-fuzz/build.ninja || CC=clang meson setup build-fuzz -Dtests=enabled -Dfuzz=true \
		-Db_sanitize=address,undefined -Db_lundef=false
	.ci/fuzz $(FUZZ_S) $(ONLY)

soak: configure-tests
	SONDE_SOAK_S=$(SOAK_S) $(PYTEST) -s tests/soak

test-scenarios: configure-tests
	@$(NEED) scenario
	$(PYTEST) -n 4 tests/scenario

test-fabric: configure-tests
	$(PYTEST) -s tests/fabric

test-pytorch: configure-tests
	@test -x build-pytorch/bin/torchrun || { \
		command -v micromamba >/dev/null || { echo "This needs micromamba, to fetch PyTorch." >&2; exit 1; }; \
		echo "Installing conda-forge's pytorch-cpu (1.7 GB) in build-pytorch."; \
		micromamba create --quiet --yes --prefix $(CURDIR)/build-pytorch --channel conda-forge pytorch-cpu; }
	$(PYTEST) -s tests/pytorch

test-vm: configure-tests
	@$(NEED) vm
	$(PYTEST) tests/vm

test-kubernetes: configure-tests
	@$(NEED) kubernetes
	.ci/kubernetes
	$(PYTEST) tests/kubernetes

test-install: deb
	@$(NEED) test install
	$(PYTEST) tests/install

test-debian:
	@$(NEED) debian
	SUITE=$(SUITE) .ci/debian sh -c '$(NEED) debian-guest && make test'

test-oldest:
	@$(NEED) build oldest
	.ci/oldest $(ONLY)

test-aarch64:
	@$(NEED) build aarch64
	.ci/aarch64 $(ONLY)

lint: configure-tests
	@$(NEED) lint
	.ci/lint

bench: configure-tests
	@$(NEED) bench
	PYTHONPATH=tests $(PYTHON) -m bench $(ONLY)

clean:
	rm -rf build build-*
