# Installing, and the Debian package.

BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
DOCDIR ?= $(DATADIR)/doc/netbreaker

MANUALS := $(BUILD)/man/netbreaker.8 $(BUILD)/man/netbreaker-policy.5
EXAMPLES := tools/package/policy.yaml $(wildcard tools/monitoring/*.json) \
	$(filter-out %test.yaml %test.yml,$(wildcard tools/monitoring/*.y*ml))

INSTALLED_UNIT := $(DESTDIR)$(UNITDIR)/netbreaker.service
INSTALLED_COMPLETION := $(DESTDIR)$(DATADIR)/bash-completion/completions/netbreaker
installed_manual = $(DESTDIR)$(DATADIR)/man/man$(subst .,,$(suffix $(1)))/$(notdir $(1))

.PHONY: install uninstall deb

$(BUILD)/man/%: tools/package/%.scd
	$(call say,MAN,$@)
	$(Q)mkdir -p $(@D)
	$(Q)scdoc < $< > $@

install: $(BUILD)/netbreaker $(MANUALS) ## install under PREFIX and DESTDIR; starts nothing
	install -D $< "$(DESTDIR)$(BINDIR)/netbreaker"
	sed 's|@BINDIR@|$(BINDIR)|' tools/package/netbreaker.service.in > $(BUILD)/netbreaker.service
	install -Dm644 $(BUILD)/netbreaker.service "$(INSTALLED_UNIT)"
	install -Dm644 tools/package/completion.bash "$(INSTALLED_COMPLETION)"
	$(foreach page,$(MANUALS),install -Dm644 $(page) "$(call installed_manual,$(page))" &&) true
	install -Dm644 -t "$(DESTDIR)$(DOCDIR)/examples" $(EXAMPLES)
	install -Dm644 -t "$(DESTDIR)$(DOCDIR)" $(wildcard docs/*.*)

uninstall: ## remove what install wrote; stop the service and run `netbreaker cleanup` first
	rm -f "$(DESTDIR)$(BINDIR)/netbreaker" "$(INSTALLED_UNIT)" "$(INSTALLED_COMPLETION)"
	rm -f $(foreach page,$(MANUALS),"$(call installed_manual,$(page))")
	rm -rf "$(DESTDIR)$(DOCDIR)"

deb: ## build build/netbreaker_VERSION_ARCH.deb
	$(Q)tools/package/build-deb $(VERSION) $(BUILD)
