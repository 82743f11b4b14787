#include "unit.h"

#include "smwarden/net/token.h"

#include <sys/stat.h>

static struct cluster_key new_key(const char *name)
{
    struct cluster_key key;
    ck_assert(key_generate(scratch_path(name), NULL));
    ck_assert(key_load(scratch_path(name), &key, NULL));
    return key;
}

TEST(a_sealed_message_opens_only_whole_and_with_its_key_and_purpose)
{
    struct cluster_key key = new_key("a"), other = new_key("b");
    AUTO_BUF struct buf sealed = {0}, opened = {0};
    key_seal(&key, "greeting", "hello", 5, &sealed);
    ck_assert_ptr_null(memmem(sealed.data, sealed.size, "hello", 5));
    ck_assert(!key_open(&other, "greeting", sealed.data, sealed.size, &opened));
    ck_assert(!key_open(&key, "order", sealed.data, sealed.size, &opened));
    for (size_t i = 0; i < sealed.size; i++) {
        sealed.data[i] ^= 1;
        ck_assert(!key_open(&key, "greeting", sealed.data, sealed.size, &opened));
        sealed.data[i] ^= 1;
        ck_assert(!key_open(&key, "greeting", sealed.data, i, &opened));
    }
    ck_assert(key_open(&key, "greeting", sealed.data, sealed.size, &opened));
    ck_assert_str_eq(buf_text(&opened), "hello");
}
END_TEST

TEST(the_public_file_verifies_signatures)
{
    struct cluster_key key = new_key("a");
    uint8_t public[KEY_SIZE], signature[SIGNATURE_SIZE];
    ck_assert(key_load_public(scratch_path("a.pub"), public, NULL));
    key_sign(&key, "text", 4, signature);
    ck_assert(key_verify(public, "text", 4, signature));
    ck_assert(!key_verify(public, "next", 4, signature));
}
END_TEST

TEST(a_key_is_kept_private_and_never_overwritten)
{
    struct cluster_key key = new_key("a");
    struct error error;
    ck_assert(!key_generate(scratch_path("a"), &error));
    assert_contains(error.text, "exists");
    chmod(scratch_path("a"), 0644);
    ck_assert(!key_load(scratch_path("a"), &key, &error));
    assert_contains(error.text, "world-readable");
}
END_TEST

TEST(a_token_is_good_only_whole_and_with_its_key)
{
    struct cluster_key key = new_key("a"), other = new_key("b");
    struct token made = {TOKEN_JOBS, "slurm"}, read;
    AUTO_FREE char *text = token_make(&key, &made);
    ck_assert(!token_read(&other, text, &read));
    for (char *at = text; *at; at++) {
        char was = *at;
        *at ^= 1;
        ck_assert(!token_read(&key, text, &read));
        *at = '\0';
        ck_assert(!token_read(&key, text, &read));
        *at = was;
    }
    ck_assert(token_read(&key, text, &read));
    ck_assert_int_eq(read.role, TOKEN_JOBS);
    ck_assert_str_eq(read.source, "slurm");
    ck_assert_str_eq(read.id, made.id);
}
