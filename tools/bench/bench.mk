# The benchmarks. docs/performance.md gives their method.

BENCH_PROGRAMS := $(BUILD)/tools/bench/slice $(BUILD)/tools/bench/empty.bpf.o

.PHONY: bench
bench: $(BUILD)/netbreaker $(BENCH_PROGRAMS) ## measure, as root (ROWS=a,b QUICK=1 PLOTS=docs AGAINST=BINARY)
	$(Q)NETBREAKER=$< PYTHONPATH=tools:tests/e2e /usr/bin/python3 -B -m bench --build $(BUILD) \
		$(if $(ROWS),--rows $(ROWS)) $(if $(QUICK),--quick) \
		$(if $(PLOTS),--plots $(PLOTS)) $(if $(AGAINST),--against $(AGAINST))

$(BUILD)/tools/bench/slice: %: %.o $(BUILD)/user/base/base.o $(BUILD)/user/base/log.o \
		$(BUILD)/user/base/text.o
	$(call say,LINK,$@)
	$(Q)$(CC) $(NB_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^
