
	/host:CPU
]Task Environment*profile_stop_time*profile_start_time2c2€€ĞéÎ¸ı"gpu2