/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints the effective policy: every rule with every key that bears on it. */
#include "policy/loader.h"

/* A write error stays on the stream, where the caller finds it. */
static void emit(yaml_emitter_t *out, yaml_event_t *event)
{
	if (out->error)
		yaml_event_delete(event);
	else
		yaml_emitter_emit(out, event);
}

void nb_emit_text(yaml_emitter_t *out, const char *text)
{
	bool reads_as_null = !strcmp(text, "~") || !strcasecmp(text, "null");
	yaml_scalar_style_t style = reads_as_null || strchr(text, '\n') ?
					    YAML_DOUBLE_QUOTED_SCALAR_STYLE :
					    YAML_ANY_SCALAR_STYLE;
	yaml_event_t event;

	if (!yaml_scalar_event_initialize(&event, NULL, NULL, (yaml_char_t *)text, -1, true, true,
					  style))
		abort();
	emit(out, &event);
}

void nb_emit_open(yaml_emitter_t *out, enum nb_node_kind kind, bool on_one_line)
{
	yaml_event_t event;

	if (kind == NB_NODE_LIST)
		yaml_sequence_start_event_initialize(&event, NULL, NULL, true,
						     on_one_line ? YAML_FLOW_SEQUENCE_STYLE :
								   YAML_BLOCK_SEQUENCE_STYLE);
	else
		yaml_mapping_start_event_initialize(&event, NULL, NULL, true,
						    on_one_line ? YAML_FLOW_MAPPING_STYLE :
								  YAML_BLOCK_MAPPING_STYLE);
	emit(out, &event);
}

void nb_emit_close(yaml_emitter_t *out, enum nb_node_kind kind)
{
	emit(out, &(yaml_event_t){ .type = kind == NB_NODE_LIST ? YAML_SEQUENCE_END_EVENT :
								  YAML_MAPPING_END_EVENT });
}

static void print_pair(yaml_emitter_t *out, const char *name, const char *text)
{
	nb_emit_text(out, name);
	nb_emit_text(out, text);
}

static void print_key(yaml_emitter_t *out, const struct nb_key *key, const void *base)
{
	nb_emit_text(out, key->name);
	if (nb_key_is_off(key, base))
		nb_emit_text(out, "off");
	else
		key->type->print(out, key, (const char *)base + key->offset);
}

static void print_rule(yaml_emitter_t *out, const struct nb_rule *rule)
{
	nb_emit_open(out, NB_NODE_MAP, false);
	print_pair(out, "name", rule->name);
	nb_emit_text(out, "to");
	nb_emit_open(out, NB_NODE_LIST, true);
	for (size_t i = 0; i < rule->to_count; i++)
		nb_emit_text(out, nb_destination_text(&rule->to[i]).text);
	nb_emit_close(out, NB_NODE_LIST);
	for (const struct nb_key *key = nb_rule_keys; key->name; key++)
		if (!nb_key_idle(key, rule))
			print_key(out, key, &rule->settings);
	nb_emit_close(out, NB_NODE_MAP);
}

static void print_rules(yaml_emitter_t *out, const struct nb_workload *workload)
{
	nb_emit_text(out, "rules");
	nb_emit_open(out, NB_NODE_LIST, false);
	for (size_t i = 0; i < workload->rule_count; i++)
		print_rule(out, &workload->rules[i]);
	nb_emit_close(out, NB_NODE_LIST);
}

static void print_workloads(yaml_emitter_t *out, const struct nb_policy *policy)
{
	nb_emit_text(out, "workloads");
	nb_emit_open(out, NB_NODE_LIST, false);
	for (size_t i = 0; i < policy->workload_count; i++) {
		const struct nb_workload *workload = &policy->workloads[i];

		nb_emit_open(out, NB_NODE_MAP, false);
		print_pair(out, "name", workload->name);
		print_pair(out, nb_selector_names[workload->selector], workload->pattern);
		print_rules(out, workload);
		nb_emit_close(out, NB_NODE_MAP);
	}
	nb_emit_close(out, NB_NODE_LIST);
}

void nb_policy_print(const struct nb_policy *policy, FILE *out)
{
	yaml_emitter_t emitter;

	if (!yaml_emitter_initialize(&emitter))
		abort();
	yaml_emitter_set_output_file(&emitter, out);
	yaml_emitter_set_unicode(&emitter, true);
	yaml_emitter_set_width(&emitter, -1);
	emit(&emitter, &(yaml_event_t){ .type = YAML_STREAM_START_EVENT });
	emit(&emitter, &(yaml_event_t){ .type = YAML_DOCUMENT_START_EVENT,
					.data.document_start.implicit = true });
	nb_emit_open(&emitter, NB_NODE_MAP, false);
	nb_emit_text(&emitter, "limits");
	nb_emit_open(&emitter, NB_NODE_MAP, false);
	for (const struct nb_key *key = nb_limit_keys; key->name; key++)
		print_key(&emitter, key, &policy->limits);
	nb_emit_close(&emitter, NB_NODE_MAP);
	if (policy->workload_count && !policy->workloads->pattern)
		print_rules(&emitter, policy->workloads);
	else
		print_workloads(&emitter, policy);
	nb_emit_close(&emitter, NB_NODE_MAP);
	emit(&emitter, &(yaml_event_t){ .type = YAML_DOCUMENT_END_EVENT,
					.data.document_end.implicit = true });
	emit(&emitter, &(yaml_event_t){ .type = YAML_STREAM_END_EVENT });
	yaml_emitter_delete(&emitter);
}
