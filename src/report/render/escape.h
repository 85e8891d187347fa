/* Writing the user's bytes so that they stay text. In every syntax the output is valid UTF-8 with
 * no raw control characters but a CSV cell's tabs and newlines, and a byte that is not UTF-8 is
 * spelled \xNN, so that different names stay different. */
#ifndef ZS_REPORT_RENDER_ESCAPE_H
#define ZS_REPORT_RENDER_ESCAPE_H

#include "report/render/sink.h"

/* One line for a terminal or a line-based file. Returns its width in columns. */
size_t zs_escape_line(struct zs_sink *sink, const char *text);
/* The same, with each of the ASCII characters in `separators` spelled \xNN too. */
void zs_escape_field(struct zs_sink *sink, const char *text, const char *separators);
void zs_escape_markdown(struct zs_sink *sink, const char *text);

/* A string with its quotes. One `in_page` is also safe inside an HTML script element. */
void zs_escape_json(struct zs_sink *sink, const char *text, bool in_page);
/* A cell, quoted if it needs to be, and never a spreadsheet's formula. */
void zs_escape_csv(struct zs_sink *sink, const char *text);

#endif
