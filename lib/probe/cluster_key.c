/* SPDX-License-Identifier: BSD-3-Clause */
#include "probe/cluster_key.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define FILE_TAG "sonde-key-v"
#define FILE_VERSION 1
#define FILE_VERSION_MAX 9
#define FILE_BYTES_MAX 512
#define KDF_CONTEXT "sonde-v1"

enum subkey {
	SUBKEY_LISTENER = 2,
	SUBKEY_CALLER,
	SUBKEY_FINGERPRINT,
};

static int
start_sodium(struct error *err)
{
	return sodium_init() < 0 ? error_set(err, EIO, "libsodium cannot start") : 0;
}

int
cluster_key_generate(const char *path, struct error *err)
{
	uint8_t secret[CLUSTER_KEY_BYTES];
	char hex[2 * sizeof(secret) + 1];
	int fd, rc = start_sodium(err);

	if (rc < 0)
		return rc;
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 && errno == EEXIST)
		return error_set(err, EEXIST, "%s exists: remove it first, or choose another name",
				 path);
	if (fd < 0)
		return error_errno(err, errno, "cannot create %s", path);
	crypto_kdf_keygen(secret);
	sodium_bin2hex(hex, sizeof(hex), secret, sizeof(secret));
	if (dprintf(fd, FILE_TAG "%d %s\n", FILE_VERSION, hex) < 0 || fsync(fd) < 0) {
		rc = error_errno(err, errno, "cannot write %s", path);
		unlink(path);
	}
	close(fd);
	sodium_memzero(secret, sizeof(secret));
	sodium_memzero(hex, sizeof(hex));
	return rc;
}

static int
parse_secret(const char *path, const char *text, uint8_t *secret, struct error *err)
{
	/* An editor may have put a byte order mark or blank lines first. */
	const char *tag = strstr(text, FILE_TAG);
	size_t bytes;
	char *hex;

	if (tag == NULL)
		return error_set(
			err, EINVAL,
			"%s is not a Sonde key file, which is plain ASCII and begins with " FILE_TAG
			"1: copy it again as it is, or make one with `sonde keygen`",
			path);

	long version = strtol(tag + strlen(FILE_TAG), &hex, 10);

	/* Where the space was lost, the number runs on into the secret, and must not be shown. */
	if (version > FILE_VERSION && version <= FILE_VERSION_MAX && *hex == ' ')
		return error_set(err, EINVAL,
				 "key file %s has version %ld, and this Sonde reads version %d: "
				 "upgrade it",
				 path, version, FILE_VERSION);
	if (version != FILE_VERSION ||
	    sodium_hex2bin(secret, CLUSTER_KEY_BYTES, hex, strlen(hex), " \t\r\n", &bytes, NULL) <
		    0 ||
	    bytes != CLUSTER_KEY_BYTES)
		return error_set(err, EINVAL,
				 "key file %s is damaged, for it is not " FILE_TAG
				 "1, a space and %d "
				 "hexadecimal digits: copy it again from another node",
				 path, 2 * CLUSTER_KEY_BYTES);
	return 0;
}

static int
refuse_unreadable(const char *path, int code, struct error *err)
{
	/* Root reads the keys at the start, so this may first show when they are read again. */
	if (code == EACCES)
		return error_set(
			err, EINVAL,
			"cannot read key file %s as uid %u: %s; run chown root:%u and chmod "
			"640 on it, and let that group enter its folder",
			path, geteuid(), strerror(code), getegid());
	return error_set(err, EINVAL,
			 "cannot read key file %s: %s; `sonde keygen` makes one, and every node "
			 "needs a copy",
			 path, strerror(code));
}

static int
check_mode(const char *path, int fd, struct error *err)
{
	struct statvfs mount;
	struct stat status;

	if (fstat(fd, &status) < 0)
		return refuse_unreadable(path, errno, err);
	/* Root may share a key with a service's group. A user's group is often everybody's. */
	if (!(status.st_mode & (status.st_uid == 0 ? S_IWGRP | S_IRWXO : S_IRWXG | S_IRWXO)))
		return 0;
	return error_set(err, EINVAL, "key file %s is open to other users: run chmod %s %s%s", path,
			 status.st_uid == 0 ? "g-w,o=" : "600", path,
			 fstatvfs(fd, &mount) == 0 && mount.f_flag & ST_RDONLY
				 ? ", or mount a Kubernetes Secret with defaultMode 0440"
				 : "");
}

/* It follows links, for the files of a Kubernetes Secret are such. */
static int
read_secret(const char *path, uint8_t *secret, struct error *err)
{
	char text[FILE_BYTES_MAX + 1] = "";
	int rc, fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || read(fd, text, FILE_BYTES_MAX) < 0)
		rc = refuse_unreadable(path, errno, err);
	else if ((rc = parse_secret(path, text, secret, err)) == 0)
		rc = check_mode(path, fd, err);
	if (fd >= 0)
		close(fd);
	sodium_memzero(text, sizeof(text));
	return rc;
}

static void
derive_pair(const uint8_t *secret, enum subkey subkey, struct curve_pair *pair)
{
	crypto_kdf_derive_from_key(pair->secret_key, CLUSTER_KEY_BYTES, subkey, KDF_CONTEXT,
				   secret);
	crypto_scalarmult_base(pair->public_key, pair->secret_key);
}

int
cluster_key_load(const char *path, struct cluster_key *key, struct error *err)
{
	uint8_t secret[CLUSTER_KEY_BYTES] = {0}, print[crypto_kdf_BYTES_MIN];
	int rc = start_sodium(err);

	/* Every other complaint would repeat it in the log. */
	if (path != NULL && strstr(path, FILE_TAG "1 ") != NULL)
		return error_set(err, EINVAL, "give the name of the key file, not the key itself");
	if (rc == 0 && path != NULL)
		rc = read_secret(path, secret, err);
	if (rc == 0) {
		derive_pair(secret, SUBKEY_LISTENER, &key->listener);
		derive_pair(secret, SUBKEY_CALLER, &key->caller);
		crypto_kdf_derive_from_key(print, sizeof(print), SUBKEY_FINGERPRINT, KDF_CONTEXT,
					   secret);
		sodium_bin2hex(key->fingerprint, sizeof(key->fingerprint), print,
			       KEY_FINGERPRINT_DIGITS / 2);
	}
	sodium_memzero(secret, sizeof(secret));
	return rc;
}

bool
cluster_keys_equal(const struct cluster_key *a, const struct cluster_key *b)
{
	return sodium_memcmp(&a->listener, &b->listener, sizeof(a->listener)) == 0;
}

int
keyring_load(const char *first, const char *second, struct keyring *keys, struct error *err)
{
	int rc;

	*keys = (struct keyring){.count = 1, .keyless = first == NULL};
	rc = cluster_key_load(first, &keys->list[0], err);
	if (rc < 0 || second == NULL)
		return rc;
	rc = cluster_key_load(second, &keys->list[1], err);
	keys->count += rc == 0 && !cluster_keys_equal(&keys->list[0], &keys->list[1]);
	return rc;
}

int
keyring_find(const struct keyring *keys, const struct cluster_key *key)
{
	for (unsigned int i = 0; i < keys->count; i++)
		if (cluster_keys_equal(&keys->list[i], key))
			return (int)i;
	return -1;
}

bool
keyrings_equal(const struct keyring *a, const struct keyring *b)
{
	bool equal = a->count == b->count && a->keyless == b->keyless;

	for (unsigned int i = 0; equal && i < a->count; i++)
		equal = cluster_keys_equal(&a->list[i], &b->list[i]);
	return equal;
}

struct keyring_text
keyring_text(const struct keyring *keys)
{
	struct keyring_text shown;

	snprintf(shown.text, sizeof(shown.text), "%s%s%s",
		 keys->keyless ? "none" : keys->list[0].fingerprint, keys->count > 1 ? ", " : "",
		 keys->count > 1 ? keys->list[1].fingerprint : "");
	return shown;
}
