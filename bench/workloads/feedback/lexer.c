/* Makes up C source, then splits it into tokens, counts its names and prints its numbers with the
 * stb libraries. Usage: lexer SEED ROUNDS. Prints a checksum. */
#include <stdio.h>
#include <stdlib.h>

#define STB_C_LEXER_IMPLEMENTATION
#define STB_DS_IMPLEMENTATION
#define STB_SPRINTF_IMPLEMENTATION
#include <stb/stb_c_lexer.h>
#include <stb/stb_ds.h>
#include <stb/stb_sprintf.h>

static char source[1 << 20];

static int make_up(void)
{
    static const char *const lines[] = {
        "    total_%d += table[index_%d] << 2;\n",
        "    if (count_%d >= %d && !done)\n        return -1;\n",
        "    /* Step %d comes before step %d. */\n",
        "    print(\"row %d of the table\\n\", item->field_%d);\n",
        "    for (int i = %d; i != limit_%d; i++) { scale *= 1.5; }\n",
    };
    int size = 0;
    while (size < (int)sizeof source / 2)
        size += stbsp_sprintf(source + size, lines[rand() % 5], rand() % 500, rand() % 90);
    return size;
}

static size_t scan(int size)
{
    struct {
        char *key;
        int value;
    } *names = NULL;
    sh_new_arena(names);
    char store[256], text[64];
    stb_lexer lexer;
    stb_c_lexer_init(&lexer, source, source + size, store, sizeof store);
    size_t sum = 0;
    while (stb_c_lexer_get_token(&lexer)) {
        if (lexer.token == CLEX_id) {
            int count = shget(names, lexer.string);
            shput(names, lexer.string, count + 1);
        } else if (lexer.token == CLEX_intlit) {
            sum += (size_t)stbsp_snprintf(text, sizeof text, "%6ld", lexer.int_number);
        } else if (lexer.token == CLEX_floatlit) {
            sum += (size_t)stbsp_snprintf(text, sizeof text, "%g", lexer.real_number);
        }
    }
    sum += shlenu(names);
    shfree(names);
    return sum;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    srand((unsigned)atoi(argv[1]));
    size_t sum = 0;
    for (int rounds = atoi(argv[2]); rounds > 0; rounds--)
        sum += scan(make_up());
    printf("%zu\n", sum);
    return 0;
}
