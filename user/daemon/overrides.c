/* SPDX-License-Identifier: BSD-2-Clause */
/* Targets, the set of overrides, and its file. */
#include "daemon/overrides.h"

#include "daemon/store.h"

#define FILE_NAME "overrides.json"
#define FORMAT_VERSION 1

const char *const nb_force_names[] = {
	[NB_UNFORCED] = NULL,
	[NB_FORCE_OPEN] = "open",
	[NB_FORCE_CLOSED] = "closed",
	[NB_FORCE_SHED] = "shed",
};

enum nb_force nb_force_parse(const char *word)
{
	for (int force = NB_FORCE_OPEN; force <= NB_FORCE_SHED; force++)
		if (!strcasecmp(word, nb_force_names[force]))
			return force;
	return NB_UNFORCED;
}

int nb_target_parse(const char *text, struct nb_target *target, struct nb_error *error)
{
	size_t length = strcspn(text, "/");
	const char *rule = text[length] ? text + length + 1 : NULL;
	struct nb_destination to;

	memset(target, 0, sizeof(*target));
	if (!nb_destination_parse(text, &to, error)) {
		free(to.host);
		if (nb_destination_is_endpoint(&to)) {
			target->endpoint = to.endpoint;
			return 0;
		}
	}
	if (!length || length >= NB_NAME_SIZE ||
	    (rule && (!*rule || strchr(rule, '/') || strlen(rule) >= NB_NAME_SIZE)))
		return nb_fail(
			error, -EINVAL,
			"'%.200s' is not a target: write WORKLOAD, WORKLOAD/RULE or ADDRESS:PORT",
			text);
	memcpy(target->workload, text, length);
	NB_COPY(target->rule, rule ?: "");
	return 0;
}

struct nb_target_text nb_target_text(const struct nb_target *target)
{
	struct nb_target_text out;

	if (*target->workload)
		snprintf(out.text, sizeof(out.text), "%s%s%s", target->workload,
			 *target->rule ? "/" : "", target->rule);
	else
		NB_COPY(out.text, nb_endpoint_text(&target->endpoint).text);
	return out;
}

bool nb_target_covers(const struct nb_target *target, const char *workload, const char *rule,
		      const struct nb_endpoint *endpoint)
{
	if (!*target->workload)
		return endpoint && endpoint->port == target->endpoint.port &&
		       !memcmp(endpoint->addr.bytes, target->endpoint.addr.bytes,
			       sizeof(endpoint->addr));
	return !strcmp(target->workload, workload) &&
	       (!*target->rule || !strcmp(target->rule, rule));
}

static bool is_within(const struct nb_target *inner, const struct nb_target *outer)
{
	return nb_target_covers(outer, inner->workload, inner->rule,
				*inner->workload ? NULL : &inner->endpoint);
}

void nb_overrides_clear(struct nb_overrides *overrides)
{
	free(overrides->items);
	*overrides = (struct nb_overrides){ 0 };
}

int nb_overrides_put(struct nb_overrides *overrides, const struct nb_override *override,
		     struct nb_error *error)
{
	for (size_t i = 0; i < overrides->count; i++) {
		struct nb_override *old = &overrides->items[i];

		if (is_within(&old->target, &override->target) &&
		    is_within(&override->target, &old->target)) {
			*old = *override;
			return 0;
		}
	}
	if (overrides->count >= NB_MAX_OVERRIDES)
		return nb_fail(
			error, -ENOSPC,
			"%d overrides are in force; reset some, or force a whole rule or workload",
			NB_MAX_OVERRIDES);
	*NB_PUSH(overrides->items, overrides->count) = *override;
	return 0;
}

static void remove_at(struct nb_overrides *overrides, size_t i)
{
	memmove(&overrides->items[i], &overrides->items[i + 1],
		(--overrides->count - i) * sizeof(*overrides->items));
}

size_t nb_overrides_remove(struct nb_overrides *overrides, const struct nb_target *target)
{
	size_t before = overrides->count;

	for (size_t i = before; i--;)
		if (is_within(&overrides->items[i].target, target))
			remove_at(overrides, i);
	return before - overrides->count;
}

bool nb_overrides_expire(struct nb_overrides *overrides, uint64_t wall_ns,
			 struct nb_override *expired)
{
	for (size_t i = 0; i < overrides->count; i++) {
		if (overrides->items[i].until_wall_ns <= wall_ns) {
			*expired = overrides->items[i];
			remove_at(overrides, i);
			return true;
		}
	}
	return false;
}

static int specificity(const struct nb_target *target)
{
	return !*target->workload ? 2 : *target->rule != '\0';
}

const struct nb_override *nb_overrides_find(const struct nb_overrides *overrides,
					    const char *workload, const char *rule,
					    const struct nb_endpoint *endpoint)
{
	const struct nb_override *best = NULL;

	for (size_t i = 0; i < overrides->count; i++) {
		const struct nb_override *override = &overrides->items[i];

		if (nb_target_covers(&override->target, workload, rule, endpoint) &&
		    (!best || specificity(&override->target) > specificity(&best->target)))
			best = override;
	}
	return best;
}

static bool decode(json_t *item, struct nb_override *override)
{
	json_int_t shed_ppm, since_ns, until_ns;
	struct nb_error ignored;

	if (json_unpack(item, "{sI sI sI}", "shed_ppm", &shed_ppm, "since_ns", &since_ns,
			"until_ns", &until_ns) ||
	    shed_ppm < 0 || shed_ppm > NB_WHOLE || since_ns < 0 || until_ns < 0)
		return false;
	*override = (struct nb_override){ .force = nb_force_parse(nb_store_get(item, "force")),
					  .shed_ppm = shed_ppm,
					  .since_wall_ns = since_ns,
					  .until_wall_ns = until_ns };
	NB_COPY(override->who, nb_store_get(item, "who"));
	NB_COPY(override->reason, nb_store_get(item, "reason"));
	return override->force &&
	       !nb_target_parse(nb_store_get(item, "target"), &override->target, &ignored);
}

static int decode_all(FILE *file, struct nb_overrides *overrides, struct nb_error *why)
{
	json_error_t syntax;
	json_auto_t *root = json_loadf(file, 0, &syntax);
	const json_t *list = json_object_get(root, "overrides");
	json_int_t version = json_integer_value(json_object_get(root, "version"));

	if (!root)
		return nb_fail(why, -EBADMSG, "line %d: %s", syntax.line, syntax.text);
	if (version > FORMAT_VERSION)
		return nb_fail(why, -EPROTONOSUPPORT, "a later netbreaker wrote it, in format %lld",
			       version);
	if (version < 1 || !json_is_array(list))
		return nb_fail(why, -EBADMSG, "it holds no version or no list");
	for (size_t i = 0; i < json_array_size(list); i++) {
		struct nb_override override;

		if (!decode(json_array_get(list, i), &override))
			return nb_fail(why, -EBADMSG, "override %zu is damaged", i + 1);
		if (nb_overrides_put(overrides, &override, why))
			return -ENOSPC;
	}
	return 0;
}

int nb_overrides_load(struct nb_overrides *overrides, struct nb_error *error)
{
	NB_AUTO_FREE char *path = nb_store_path(FILE_NAME);
	NB_AUTO_FCLOSE FILE *file = fopen(path, "re");
	struct nb_error why;
	int err;

	*overrides = (struct nb_overrides){ 0 };
	if (!file)
		return errno == ENOENT ? 0 : nb_fail(error, -errno, "cannot read %s: %m", path);
	err = decode_all(file, overrides, &why);
	if (!err)
		return 0;
	nb_overrides_clear(overrides);
	return nb_fail(error, err,
		       "cannot read %s: %s; mend it, or remove it to drop its overrides", path,
		       why.text);
}

int nb_overrides_save(const struct nb_overrides *overrides, struct nb_error *error)
{
	json_t *list = json_array();
	json_auto_t *root = json_pack("{si so}", "version", FORMAT_VERSION, "overrides", list);

	for (size_t i = 0; i < overrides->count; i++) {
		const struct nb_override *override = &overrides->items[i];

		if (json_array_append_new(
			    list, json_pack("{so ss si sI sI so so}", "target",
					    nb_store_text(nb_target_text(&override->target).text),
					    "force", nb_force_names[override->force], "shed_ppm",
					    (int) override->shed_ppm, "since_ns",
					    (json_int_t)NB_MIN(override->since_wall_ns, INT64_MAX),
					    "until_ns",
					    (json_int_t)NB_MIN(override->until_wall_ns, INT64_MAX),
					    "who", nb_store_text(override->who), "reason",
					    nb_store_text(override->reason))))
			return nb_fail(error, -EINVAL, "cannot encode an override");
	}
	return nb_store_replace(FILE_NAME, root, error);
}
