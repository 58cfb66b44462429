# clang-tidy, with the flags of the real build. Headers are checked through the files that use them.

TIDY_SOURCES := $(shell find $(wildcard bpf tests tools user) -name '*.c')
TIDY_STAMPS := $(TIDY_SOURCES:%=$(BUILD)/tidy/%.ok)
TIDY_FLAGS = $(if $(filter %.bpf.c,$<),$(BPF_CFLAGS),$(NB_CPPFLAGS) -std=gnu11)

.PHONY: tidy
tidy: $(TIDY_STAMPS) ## run clang-tidy on what has changed (tools/lint runs every check)

$(BUILD)/tidy/%.ok: % .clang-tidy | $(SKELETONS)
	$(call say,TIDY,$<)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $@.d $<
	$(Q)clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	$(Q)touch $@
