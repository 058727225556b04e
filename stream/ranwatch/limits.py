"""Limits on input, each set well above real use. Past one, a record is refused with the cause."""

MESSAGE_BYTES = 4 * 2**20
KPIS = 512
FRAME_UES = 65_536  # in one frame
WINDOW = 512  # records
REGIMES = 64
BUNDLE_FILE_BYTES = 2**28
ID_LENGTH = 256  # characters in the name of a cell or a UE
SERIES = 200_000  # live at once, in one partition or one capture
CELLS = 10_000  # likewise
ROUTED_CELLS = 200_000  # names that one group of workers has ever had to place
LATEST_TS = 7_258_118_400_000  # the year 2200, in epoch milliseconds
