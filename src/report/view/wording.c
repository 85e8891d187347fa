#include "report/view/wording.h"

#include <string.h>

#include "base/util.h"

#define NEEDS_NO_QUOTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@%="

const char *zs_signal_name(int signal, char text[ZS_SIGNAL_NAME_SIZE])
{
    const char *name = sigabbrev_np(signal);
    if (name)
        snprintf(text, ZS_SIGNAL_NAME_SIZE, "SIG%s", name);
    else
        snprintf(text, ZS_SIGNAL_NAME_SIZE, "signal %d", (uint8_t)signal);
    return text;
}

static size_t quoted_length(const char *word)
{
    size_t length = strlen("''");
    for (; *word; word++)
        length += *word == '\'' ? strlen("'\\''") : 1;
    return length;
}

static char *put_word(char *out, const char *word)
{
    if (*word && !word[strspn(word, NEEDS_NO_QUOTES)])
        return stpcpy(out, word);
    *out++ = '\'';
    for (; *word; word++) {
        if (*word == '\'')
            out = stpcpy(out, "'\\'");
        *out++ = *word;
    }
    return stpcpy(out, "'");
}

const char *zs_command_text(const char *const *words, char text[ZS_COMMAND_TEXT_SIZE])
{
    char *out = text;
    *out = '\0';
    for (; *words; words++) {
        if (out != text)
            *out++ = ' ';
        if ((size_t)(out - text) + quoted_length(*words) + sizeof " ..." > ZS_COMMAND_TEXT_SIZE) {
            stpcpy(out, "...");
            break;
        }
        out = put_word(out, *words);
    }
    return text;
}

const char *zs_output_text(const struct zs_request *request, char text[ZS_COMMAND_TEXT_SIZE])
{
    bool is_named = request->output && strcmp(request->output, "-") != 0;
    return zs_command_text((const char *[]){is_named ? request->output : "FILE", NULL}, text);
}

struct zs_value zs_duration(const struct zs_result *result, uint64_t ns)
{
    return ns && zs_result_for_people(result) ? zs_seconds((double)ns / 1e9) : zs_count(ns);
}

void zs_suggest_view(const struct zs_request *request, const char *view, const char *function,
                     const char *purpose)
{
    const char *file = request->query.input_count == 1 ? request->query.inputs[0].path : "FILE...";
    const char *words[] = {
        "zenscope", "report", file, "--view", view, function ? "--function" : NULL, function, NULL};
    char text[ZS_COMMAND_TEXT_SIZE];
    zs_result_line(request->result, ZS_TONE_PLAIN, "  %s   # %s", zs_command_text(words, text),
                   purpose);
}
