/* Makes up a document, then parses, copies, compares and prints it with RapidJSON.
 * Usage: json SEED ROUNDS. Prints a checksum. */
#include <cstdio>
#include <cstdlib>
#include <rapidjson/document.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

using namespace rapidjson;

static const char *const words[] = {
    "id",         "name",        "created_at",  "line\nbreak", "Zürich",
    "\"quoted\"", "description", "coordinates", "enabled",     "a longer run of plain text"};

static void make_up(Writer<StringBuffer> &out, int depth)
{
    int kind = depth < 2 ? depth : rand() % (depth < 5 ? 10 : 8) + 2;
    if (kind == 0 || kind == 10) {
        out.StartArray();
        for (int count = depth ? rand() % 8 : 1000; count > 0; count--)
            make_up(out, depth + 1);
        out.EndArray();
    } else if (kind == 1 || kind == 11) {
        out.StartObject();
        for (int key = rand() % 6; key < 10; key++) {
            out.Key(words[key]);
            make_up(out, depth + 1);
        }
        out.EndObject();
    } else if (kind < 5) {
        out.String(words[rand() % 10]);
    } else if (kind < 8) {
        out.Int(rand() >> rand() % 31);
    } else if (kind == 8) {
        out.Double(rand() % 1000000 / 1000.0);
    } else {
        out.Bool(rand() % 2);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    srand(atoi(argv[1]));
    StringBuffer text;
    Writer<StringBuffer> writer(text);
    make_up(writer, 0);
    size_t sum = 0;
    for (int rounds = atoi(argv[2]); rounds > 0; rounds--) {
        Document document, copy;
        if (document.Parse(text.GetString()).HasParseError())
            return 1;
        copy.CopyFrom(document, copy.GetAllocator());
        StringBuffer pretty;
        PrettyWriter<StringBuffer> printer(pretty);
        copy.Accept(printer);
        sum += pretty.GetSize() + (copy == document);
    }
    printf("%zu\n", sum);
    return 0;
}
