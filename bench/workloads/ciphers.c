/* ciphers ROUTINE SEED: runs one routine of OpenSSL or libsodium inside `subject`, with a secret
 * that comes from SEED. All else is the same in every run. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/aes.h>
#include <openssl/bn.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum { NUMBER_BYTES = 128, TOP_BIT = 0x80 };

static unsigned char secret[NUMBER_BYTES], message[NUMBER_BYTES], output[NUMBER_BYTES];
static unsigned char public_key[crypto_sign_PUBLICKEYBYTES],
    signing_key[crypto_sign_SECRETKEYBYTES];
static AES_KEY schedule;
static BIGNUM *power, *base, *exponent, *modulus;
static BN_CTX *scratch;

static int aes(void)
{
    AES_encrypt(message, output, &schedule);
    return 1;
}

static int mod_exp(void)
{
    return BN_mod_exp(power, base, exponent, modulus, scratch);
}

static int mod_exp_consttime(void)
{
    return BN_mod_exp_mont_consttime(power, base, exponent, modulus, scratch, NULL);
}

static int x25519(void)
{
    return crypto_scalarmult_curve25519(output, secret, message) == 0;
}

static int ed25519(void)
{
    return crypto_sign_detached(output, NULL, message, sizeof message, signing_key) == 0;
}

__attribute__((noipa)) static int subject(int (*routine)(void))
{
    return !routine();
}

static void fill(unsigned char *bytes, unsigned seed)
{
    for (size_t i = 0; i < NUMBER_BYTES; i++)
        bytes[i] = (unsigned char)rand_r(&seed);
    bytes[0] |= TOP_BIT;
    bytes[NUMBER_BYTES - 1] |= 1;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } routines[] = {{"AES_encrypt", aes},
                    {"BN_mod_exp", mod_exp},
                    {"BN_mod_exp_mont_consttime", mod_exp_consttime},
                    {"X25519", x25519},
                    {"Ed25519", ed25519}};
    if (argc != 3 || sodium_init() < 0)
        return 2;
    fill(secret, (unsigned)atoi(argv[2]));
    fill(message, 0);
    AES_set_encrypt_key(secret, 128, &schedule);
    crypto_sign_seed_keypair(public_key, signing_key, secret);
    scratch = BN_CTX_new();
    power = BN_new();
    base = BN_bin2bn(message, NUMBER_BYTES - 1, NULL);
    exponent = BN_bin2bn(secret, NUMBER_BYTES, NULL);
    modulus = BN_bin2bn(message, NUMBER_BYTES, NULL);
    for (size_t i = 0; i < sizeof routines / sizeof *routines; i++)
        if (strcmp(argv[1], routines[i].name) == 0)
            return subject(routines[i].run);
    return 2;
}
