/* The slowest single spans. */
#include "report/views/views.h"

static struct table *new_call_table(void)
{
    struct table *table = table_new(COLUMN_LIST(COL_DURATION, COL_START, COL_HOST, COL_PID, COL_TID,
                                                COL_THREAD, COL_SYSCALL, COL_ERRNO, COL_TARGET));
    table_column(table, COL_THREAD)->detail = true;
    table_column(table, COL_SYSCALL)->title = "CALL";
    table_column(table, COL_TARGET)->title = "ON";
    return table;
}

static struct table *new_wakeup_table(void)
{
    struct table *table = table_new(
        COLUMN_LIST(COL_DURATION, COL_START, COL_HOST, COL_PID, COL_TID, COL_THREAD, COL_CPU_NUMBER,
                    COL_POLICY, COL_TIMER_SLACK, COL_TIMER_WAIT, COL_CPU_WAIT, COL_SUSPECTS));
    table_column(table, COL_DURATION)->title = "LATE BY";
    table_column(table, COL_START)->title = "DUE AT";
    table_column(table, COL_PID)->detail = true;
    return table;
}

static void fill_call(struct table_row *row, enum span_kind kind, const struct outlier *outlier)
{
    if (outlier->tid == outlier->pid)
        row_cell(row, COL_TID)->number = UNMEASURED;
    if (kind == SPAN_SYSCALL)
        row_cell(row, COL_SYSCALL)->text = copy_text(outlier->operation);
    if (outlier->error && !error_is_retry(outlier->error))
        row_cell(row, COL_ERRNO)->text = copy_text(error_label(outlier->error).text);
    row_cell(row, COL_TARGET)->text = copy_text(outlier->target);
}

static void fill_wakeup(struct table_row *row, const struct outlier *outlier)
{
    row_cell(row, COL_CPU_NUMBER)->number = outlier->cpu;
    row_cell(row, COL_POLICY)->text = copy_text(outlier->policy);
    row_cell(row, COL_TIMER_SLACK)->number = outlier->timer_slack_ns;
    row_cell(row, COL_TIMER_WAIT)->number = outlier->timer_wait_ns;
    row_cell(row, COL_CPU_WAIT)->number = outlier->cpu_wait_ns;
    ARRAY_FOREACH (suspect, &outlier->suspects)
        append_item(&row_cell(row, COL_SUSPECTS)->text, "; ", "%s: %s",
                    suspect->seen ? "seen" : "inferred", suspect->description);
}

struct table *table_of_slowest(const struct profile *profile, enum span_kind kind, size_t top)
{
    struct table *table = kind == SPAN_WAKEUP ? new_wakeup_table() : new_call_table();
    ARRAY_FOREACH (outlier, &profile->slowest[kind]) {
        if (top && table->rows.count == top)
            break;
        struct table_row *row = table_add_row(table, NULL);
        row_cell(row, COL_DURATION)->number = outlier->duration_ns;
        row_cell(row, COL_DURATION)->unclear = outlier->unclear;
        row_cell(row, COL_START)->number = outlier->unix_us;
        row_cell(row, COL_HOST)->text = *profile->host ? NULL : copy_text(outlier->host);
        row_cell(row, COL_PID)->number = outlier->pid ?: UNMEASURED;
        row_cell(row, COL_TID)->number = outlier->tid;
        row_cell(row, COL_THREAD)->text = copy_text(outlier->thread);
        if (kind == SPAN_WAKEUP)
            fill_wakeup(row, outlier);
        else
            fill_call(row, kind, outlier);
    }
    return table;
}
