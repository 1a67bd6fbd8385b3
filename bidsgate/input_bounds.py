"""The largest input that is accepted. Each limit lies well above real use."""

MAX_VOXELS = 2**29  # 812³; a whole head at 0.3 mm has about 400 million
MAX_LESIONS = 1_000  # injected into one case
MAX_COPIES = 50  # rescans, cases of `limits`, or atrophy factors, of one scan
MAX_VISITS = 50  # in one series
MAX_GROUPS = 100  # values of one --by column
MAX_TABLE_BYTES = 256 * 2**20
MAX_JSON_BYTES = 512 * 2**20
