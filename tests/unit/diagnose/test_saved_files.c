/* SPDX-License-Identifier: BSD-3-Clause */
/* Records and matrices as release 0.1.0 wrote them, read for a diagnosis and for a page. */
#include <criterion/criterion.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/phrase.h"
#include "diagnose/saved_diagnosis.h"
#include "report/report.h"

#define CELLS                                                                                      \
	"'cells':[{'src':'a','dst':'b','src_port':null,'dst_port':'p','state':'dead',"             \
	"'rtt_ns':null,'loss_ratio':null,'sent':0}]"

static char path[] = "/tmp/sonde-saved-XXXXXX";
static const char *const paths[] = {path, NULL};

static void
remove_file(void)
{
	unlink(path);
}

TestSuite(saved_files, .fini = remove_file);

/* Single quotes stand for double ones. */
static void
save(const char *text)
{
	g_autofree char *json = g_strdelimit(g_strdup(text), "'", '"');

	close(mkstemp(path));
	cr_assert(g_file_set_contents(path, json, -1, NULL));
}

static void
expect_on_page(const char *const *texts)
{
	struct report *report = report_create();
	struct error err;
	char *page;
	size_t bytes;
	FILE *out = open_memstream(&page, &bytes);

	cr_assert_eq(report_read_journal(report, paths, &err), 0, "%s", err.text);
	cr_assert_eq(report_write(report, "", out, &err), 0, "%s", err.text);
	fclose(out);
	for (; *texts != NULL; texts++)
		cr_assert_not_null(strstr(page, *texts), "%s", *texts);
	free(page);
	report_destroy(report);
}

Test(saved_files, the_first_releases_events_are_shown)
{
	save("{'type':'health','v':1,'node':'a','port':null,'boot_id':null,'t_ns':5,'state':'down',"
	     "'previous':'unknown','reason':null}\n"
	     "{'type':'load','v':1,'node':'a','boot_id':null,'start_ns':1,'end_ns':9,"
	     "'action':'PAUSE','utilization':{},'peak_utilization':{}}\n"
	     "{'type':'verdict','v':1,'src':'a','dst':'b','reference':'a','t_ns':5,"
	     "'verdict':'outlier'}\n"
	     "{'type':'timescale','v':1,'timescale_id':'00000000000000ab','reference':'a',"
	     "'origin_local_ns':1,'origin_cluster_ns':1790000000000000000,'rate_ppb':0.0}\n");
	expect_on_page((const char *[]){"became down", "advised PAUSE", "follow it: outlier",
					"00000000000000ab began", NULL});
}

Test(saved_files, the_first_releases_faults_and_findings_are_shown)
{
	save("{'v':1,'state':'completed'," CELLS ",'findings':[{'severity':'note','code':'x',"
	     "'node':null,'nic':null,'text':'a remark'}],'faults':[{'kind':'dead','scope':'path',"
	     "'node':'a','port':null,'peer':null,'peer_port':null,'direction':null,'paths':[0,3],"
	     "'certain':true,'loss_ratio':null,'rtt_p50_ns':null,'edges':1,'summary':'a, path 0',"
	     "'evidence':'9 of 9 exchanges failed'}]}\n");
	expect_on_page((const char *[]){"dead: 9 of 9 exchanges failed", "a remark", NULL});
}

Test(saved_files, many_faults_take_little_memory)
{
	g_autoptr(GString) text = g_string_new("{" CELLS ",'faults':[{}");
	struct rusage before, after;

	for (int i = 1; i < 100000; i++)
		g_string_append(text, ",{}");
	save(g_string_append(text, "]}\n")->str);
	getrusage(RUSAGE_SELF, &before);
	expect_on_page((const char *[]){"\"count\":100000", NULL});
	getrusage(RUSAGE_SELF, &after);
	/* As records, they would take 270 MB. */
	cr_assert_lt(after.ru_maxrss - before.ru_maxrss, 150 * 1024);
}

Test(saved_files, a_link_that_goes_down_twice_is_two_faults)
{
	g_autoptr(GString) text = g_string_new(NULL);
	json_t *reply, *faults;
	struct error err;

	for (long s = 0; s < 40; s++) {
		bool down = s / 10 % 2 == 1;

		g_string_append_printf(
			text,
			"{'type':'edge','v':1,'src':'a','dst':'b','src_port':'p','dst_port':'p',"
			"'t_ns':0,'start_ns':%ld,'end_ns':%ld,'sent':100,'completed':%d,'status':'"
			"x'}\n",
			s * 1000000000, (s + 1) * 1000000000, down ? 0 : 100);
		if (s % 10 == 0)
			g_string_append_printf(text,
					       "{'type':'health','v':1,'node':'a','port':'p',"
					       "'t_ns':%ld,'state':'%s','reason':%s}\n",
					       s * 1000000000, down ? "down" : "healthy",
					       down ? "'its link is down'" : "null");
	}
	save(text->str);
	cr_assert_eq(diagnose_files(paths, (struct health_limits){0, -1}, SELECT_ALL, NULL, NULL,
				    &reply, &err),
		     0, "%s", err.text);
	faults = json_object_get(reply, "faults");
	cr_assert_eq(json_array_size(faults), 2);
	for (size_t i = 0; i < 2; i++)
		cr_assert_str_eq(text_of(json_array_get(faults, i), "summary"), "a p, both ways");
	json_decref(reply);
}

/* The same one for the same number. Each edge's time goes back twice, and many begin together. */
static struct saved_window
made_window(unsigned int number)
{
	g_autoptr(GRand) chance = g_rand_new_with_seed(number);
	struct saved_window window = {number % 7, ((int64_t)number % 1000 / 20 - 9) * 4000000000};
	struct edge_figures *figures = &window.figures;

	window.until_ns = window.from_ns + 1 + number;
	*figures = (struct edge_figures){UINT64_MAX - number,
					 number,
					 1,
					 {2, 3},
					 {4, 5},
					 g_rand_int(chance),
					 6,
					 {DELAY_UNKNOWN, 7},
					 DELAY_UNKNOWN,
					 .stamps = STAMP_KERNEL,
					 .path_count = number % (PATHS_MAX + 1)};
	for (unsigned int i = 0; i < figures->path_count; i++) {
		figures->paths[i] = (struct path_figures){UINT32_MAX, i / 2, g_rand_int(chance)};
		for (int way = 0; way < DIRECTIONS; way++) {
			struct flow_counts counts = {g_rand_int(chance), i / 3, UINT16_MAX, way};

			figures->paths[i].flows[way] = (struct flow_figures){
				{counts, counts, counts, counts}, (int32_t)g_rand_int(chance)};
		}
	}
	return window;
}

Test(saved_files, windows_come_back_exactly_and_in_order)
{
	struct saved_windows windows = {0};
	int64_t last_ns = INT64_MIN, last_number = -1;
	struct error err;

	for (unsigned int number = 0; number < 3000; number++) {
		struct saved_window window = made_window(number);

		cr_assert_eq(saved_windows_add(&windows, &window, &err), 0, "%s", err.text);
	}
	cr_assert_eq(saved_windows_sort(&windows, &err), 0, "%s", err.text);
	for (unsigned int i = 0; i < 3000; i++) {
		int64_t next_ns = saved_windows_next_ns(&windows), number;
		struct saved_window taken = {0}, made;

		cr_assert_eq(saved_windows_take(&windows, &taken, &err), 0, "%s", err.text);
		number = taken.until_ns - taken.from_ns - 1;
		made = made_window(number);
		cr_assert(taken.edge == made.edge && taken.from_ns == made.from_ns &&
			  next_ns == made.from_ns);
		cr_assert_arr_eq(&taken.figures, &made.figures, edge_figures_bytes(&made.figures));
		cr_assert(next_ns > last_ns || (next_ns == last_ns && number > last_number));
		last_ns = next_ns;
		last_number = number;
	}
	cr_assert_eq(saved_windows_next_ns(&windows), INT64_MAX);
	saved_windows_free(&windows);
}
