/* SPDX-License-Identifier: BSD-3-Clause */
#pragma once

#include "estimate/fit_settings.h"

static inline struct fit_settings
fit_settings_default(void)
{
	struct fit_settings settings = {0};
	struct error err;

	options_apply(fit_options, NULL, NULL, &settings, &err);
	return settings;
}
