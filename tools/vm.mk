# The end-to-end tests on Debian's kernels, through tools/vm.

KERNELS ?= 6.1 6.12
# What builds or boots machines of its own gains nothing from another kernel.
VM_PYTEST = /usr/bin/python3 -m pytest tests/e2e \
	--ignore tests/e2e/test_package.py --ignore tests/e2e/test_managers.py

# $(1): the time limit for each kernel, in seconds; $(2): which tests.
on_each_kernel = status=0; for kernel in $(KERNELS); do echo "Linux $$kernel"; \
	NB_TEST_SLOWDOWN=$${NB_TEST_SLOWDOWN:-10} tools/vm --kernel $$kernel --timeout $(1) -- \
	$(VM_PYTEST) $(2) $(PYTEST_ARGS) || status=1; done; exit $$status

.PHONY: test-vm test-vm-quick
test-vm: all e2e-helpers ## run the end-to-end tests on Debian's kernels, as root (KERNELS=6.1)
	$(Q)$(call on_each_kernel,14400,-m 'not alone')

test-vm-quick: all e2e-helpers ## load every program and do the main job on Debian's kernels
	$(Q)$(call on_each_kernel,900,-m main_job)
