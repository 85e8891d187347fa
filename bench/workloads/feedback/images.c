/* Draws a picture, then encodes and decodes it with the stb libraries.
 * Usage: images SEED ROUNDS. Prints a checksum. */
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_TGA
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

enum { SIDE = 256, CHANNELS = 3, SIZE = SIDE * SIDE * CHANNELS };

static unsigned char picture[SIZE], file[2 * SIZE];
static int file_size;

static void append(void *context, void *bytes, int size)
{
    (void)context;
    memcpy(file + file_size, bytes, (size_t)size);
    file_size += size;
}

/* Shaded rectangles, some of them noisy. */
static void draw(void)
{
    for (int i = 0; i < 24; i++) {
        int left = rand() % SIDE, top = rand() % SIDE, colour = rand(), noise = i % 3 ? 1 : 8;
        for (int y = top / 2; y < top; y++)
            for (int x = left / 2 * CHANNELS; x < left * CHANNELS; x++)
                picture[y * SIDE * CHANNELS + x] =
                    (unsigned char)((colour >> x % CHANNELS * 8) + y / 4 + x * y / 7 % noise);
    }
}

static unsigned decode(void)
{
    int width, height, channels;
    unsigned char *pixels = stbi_load_from_memory(file, file_size, &width, &height, &channels, 4);
    if (!pixels)
        exit(1);
    unsigned sum = (unsigned)file_size;
    for (int i = 0; i < width * height * 4; i += 61)
        sum = sum * 31 + pixels[i];
    stbi_image_free(pixels);
    file_size = 0;
    return sum;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    srand((unsigned)atoi(argv[1]));
    unsigned sum = 0;
    for (int rounds = atoi(argv[2]); rounds > 0; rounds--) {
        draw();
        stbi_write_png_to_func(append, NULL, SIDE, SIDE, CHANNELS, picture, 0);
        sum += decode();
        stbi_write_jpg_to_func(append, NULL, SIDE, SIDE, CHANNELS, picture, 85);
        sum += decode();
        stbi_write_tga_to_func(append, NULL, SIDE, SIDE, CHANNELS, picture);
        sum += decode();
    }
    printf("%u\n", sum);
    return 0;
}
