# The end-to-end tests, and the small programs that they use.

E2E_SOURCES := $(wildcard tests/e2e/helpers/*.c)
E2E_BPF := $(patsubst %.c,$(BUILD)/%.o,$(filter %.bpf.c,$(E2E_SOURCES)))
E2E_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(filter-out %.bpf.c,$(E2E_SOURCES)))

.PHONY: e2e e2e-helpers
e2e-helpers: $(E2E_PROGRAMS) $(E2E_BPF)

e2e: all ## run the end-to-end tests, as root (PYTEST_ARGS='-k pool -n 4')
	$(Q)$(MAKE) --no-print-directory SANITIZE= e2e-helpers
	$(Q)NETBREAKER=$(BUILD)/netbreaker /usr/bin/python3 -m pytest tests/e2e $(PYTEST_ARGS)

$(E2E_PROGRAMS): %: %.o
	$(call say,LINK,$@)
	$(Q)$(CC) $(NB_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(NB_LDLIBS) $(E2E_LDLIBS)

$(BUILD)/tests/e2e/helpers/uring_get: E2E_LDLIBS := -luring
