/* SPDX-License-Identifier: BSD-2-Clause */
/* netbreaker top: the screen and the keys. */
#include <curses.h>
#include <locale.h>

#include "cli/command.h"
#include "cli/table.h"
#include "cli/top_columns.h"

#define INTERVAL_NS NB_SECOND
#define HEAD_LINES 3 /* the summary, the gravest warning and the titles */
#define FOOT_LINES 2 /* notes on the chosen circuit, and the keys */

enum paint { PLAIN, RED, YELLOW };

struct screen {
	struct nb_trends trends;
	int widths[NB_COLUMNS];
	int sort_column;
	bool reversed;
	long chosen; /* as places in the sorted list */
	long first_shown;
};

/* A name that is cut short ends in a tilde, so that 10.0.0.1:80 is never taken for :8080. */
static void draw_text(int y, int x, int width, bool right, const char *text)
{
	NB_AUTO_FREE char *safe = nb_printable(text);
	bool marked;

	width = NB_MIN(width, COLS - x);
	if (width < 1)
		return;
	marked = !right && nb_text_width(safe) > (size_t)width;
	nb_text_cut(safe, width - marked, right);
	mvaddstr(y, x + (right ? width - (int)nb_text_width(safe) : 0), safe);
	if (marked)
		addch('~');
}

static void draw_row(const struct screen *screen, int y, const struct nb_trend *trend, attr_t look)
{
	attrset(look);
	mvhline(y, 0, ' ' | look, COLS);
	for (int i = 0, x = 0; i < NB_COLUMNS; i++) {
		const struct nb_column *column = &nb_columns[i];

		if (!screen->widths[i])
			continue;
		attrset(look | (!trend && i == screen->sort_column ? A_UNDERLINE : 0));
		draw_text(y, x, screen->widths[i], column->right,
			  trend ? column->text(trend).text : column->title);
		x += screen->widths[i] + 1;
	}
	attrset(A_NORMAL);
}

static void keep_first(void *context, const char *text)
{
	struct nb_phrase *first = context;

	if (!*first->text)
		NB_COPY(first->text, text);
}

static void draw_head(const struct screen *screen)
{
	const struct nb_answers *answers = &screen->trends.answers;
	struct nb_phrase warning = { "" };
	struct nb_phrase summary = { "" };
	size_t states[NB_STATES] = {};

	for (size_t i = 0; i < screen->trends.count; i++)
		states[screen->trends.items[i].view.row->state]++;
	nb_phrase_add(&summary, "", "netbreaker: %s, %zu open, %zu half-open; by %s%s",
		      nb_counted(screen->trends.count, "circuit").text, states[NB_OPEN],
		      states[NB_HALF_OPEN], nb_columns[screen->sort_column].title,
		      screen->reversed ? ", reversed" : "");
	draw_text(0, 0, COLS, false, summary.text);
	keep_first(&warning, answers->death.text);
	for (size_t i = 0; i < answers->count; i++)
		nb_warnings_each(&answers->items[i], keep_first, &warning);
	keep_first(&warning, answers->count ? "" : "nothing is running");
	attrset(COLOR_PAIR(YELLOW));
	draw_text(1, 0, COLS, false, warning.text);
	draw_row(screen, 2, NULL, A_BOLD);
}

static void draw_notes(const struct nb_view *view)
{
	struct nb_phrase notes = nb_state_phrase(view);
	struct nb_phrase caveats = nb_caveats_phrase(view);

	if (view->row->memory.state != NB_CLOSED)
		nb_phrase_add(&notes, ": ", "%s", nb_cause_text(&view->row->memory.trip).text);
	if (*caveats.text)
		nb_phrase_add(&notes, "; ", "%s", caveats.text);
	nb_phrase_add(&notes, "; ", "sees %s", nb_visible_phrase(view).text);
	draw_text(LINES - 2, 0, COLS, false, notes.text);
}

static long page_lines(void)
{
	return NB_MAX(LINES - HEAD_LINES - FOOT_LINES, 1);
}

static void keep_choice_in_sight(struct screen *screen)
{
	long count = (long)screen->trends.count;

	screen->chosen = NB_MAX(NB_MIN(screen->chosen, count - 1), 0);
	screen->first_shown = NB_MIN(screen->first_shown, NB_MAX(count - page_lines(), 0));
	screen->first_shown = NB_MIN(screen->first_shown, screen->chosen);
	screen->first_shown = NB_MAX(screen->first_shown, screen->chosen - page_lines() + 1);
}

static void draw(struct screen *screen)
{
	long count = (long)screen->trends.count;
	bool has_foot = LINES > HEAD_LINES + FOOT_LINES;

	erase();
	nb_columns_fit(COLS, screen->widths);
	nb_trends_sort(&screen->trends, &nb_columns[screen->sort_column]);
	keep_choice_in_sight(screen);
	draw_head(screen);
	for (long line = 0; line < page_lines() && screen->first_shown + line < count; line++) {
		long place = screen->first_shown + line;
		const struct nb_trend *trend =
			&screen->trends.items[screen->reversed ? count - 1 - place : place];
		enum paint paint = trend->view.concern == NB_CONCERN_OPEN     ? RED :
				   trend->view.concern <= NB_CONCERN_HINDERED ? YELLOW :
										PLAIN;

		draw_row(screen, HEAD_LINES + (int)line, trend,
			 COLOR_PAIR(paint) | (place == screen->chosen ? A_REVERSE : 0));
		if (place == screen->chosen && has_foot)
			draw_notes(&trend->view);
	}
	if (has_foot)
		draw_text(LINES - 1, 0, COLS, false,
			  "q quit  left/right sort  r reverse  up/down choose");
	refresh();
}

/* Returns false to quit. A resize needs nothing but the drawing that follows every key. */
static bool obey(struct screen *screen, int key)
{
	if (key == KEY_RIGHT || key == '>' || key == 's')
		screen->sort_column = (screen->sort_column + 1) % NB_COLUMNS;
	else if (key == KEY_LEFT || key == '<')
		screen->sort_column = (screen->sort_column + NB_COLUMNS - 1) % NB_COLUMNS;
	else if (key == 'r')
		screen->reversed = !screen->reversed;
	else if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE)
		screen->chosen += key == KEY_NPAGE ? page_lines() : 1;
	else if (key == KEY_UP || key == 'k' || key == KEY_PPAGE)
		screen->chosen -= key == KEY_PPAGE ? page_lines() : 1;
	else if (key == KEY_HOME || key == KEY_END)
		screen->chosen = key == KEY_HOME ? 0 : (long)screen->trends.count;
	return key != 'q';
}

static void watch(struct screen *screen)
{
	uint64_t due_ns = nb_now_ns() + INTERVAL_NS / 4; /* the first rates come early */
	int key;

	do {
		uint64_t now_ns = nb_now_ns();

		if (now_ns >= due_ns) {
			struct nb_answers answers;
			struct nb_error error;

			if (nb_client_ask(&(struct nb_request){ .verb = NB_ASK_REPORT }, &answers,
					  &error))
				answers.death = error;
			nb_trends_update(&screen->trends, &answers);
			due_ns = now_ns + INTERVAL_NS;
		}
		draw(screen);
		now_ns = nb_now_ns();
		timeout(due_ns > now_ns ? (int)((due_ns - now_ns) / NB_MS) + 1 : 0);
		key = getch();
		/* A terminal that has gone away yields ERR at once, for ever. */
	} while (obey(screen, key) && isatty(STDIN_FILENO));
}

static int top(int argc, char **argv)
{
	struct screen screen = { .sort_column = NB_STATE_COLUMN };
	NB_AUTO_ANSWERS struct nb_answers answers = {};
	SCREEN *terminal;
	int status;

	nb_next_option(argc, argv, "", (const struct option[]){ {} });
	if (optind < argc)
		return nb_usage_error("unexpected '%s'", argv[optind]);
	status = nb_client_gather(&answers);
	if (!answers.count)
		return status;
	setlocale(LC_CTYPE, "");
	terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) ? newterm(NULL, stdout, stdin) :
								   NULL;
	if (!terminal) {
		nb_log("top needs a terminal that TERM describes; `netbreaker status` does not");
		return NB_EXIT_FAILURE;
	}
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	start_color();
	use_default_colors();
	init_pair(RED, COLOR_RED, -1);
	init_pair(YELLOW, COLOR_YELLOW, -1);
	nb_trends_update(&screen.trends, &answers);
	watch(&screen);
	endwin();
	delscreen(terminal);
	nb_trends_clear(&screen.trends);
	return 0;
}

NB_COMMAND(top, .order = 23, .arguments = "", .summary = "Watch the circuits live",
	   .help = "Keys: left and right choose the column to sort by, r reverses, up and down\n"
		   "choose a circuit, q quits.\n",
	   .run = top);
