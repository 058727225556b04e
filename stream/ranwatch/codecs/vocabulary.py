"""The names that tools and vendors give their columns, as regular expressions.

Except in `BY_WORDS`, a pattern must match a whole name, in lower case with only its letters and
digits: `Cell ID` is `cellid`. Each role lists its best names first.
"""

_TIME_UNIT = "(?:[mun]?s|secs?|seconds|millis|milliseconds)?"
TIME = (
    f"ts|timestamp|datetime|(?:ts|timestamp|time)?(?:epoch|unix|utc)(?:time|timestamp)?{_TIME_UNIT}",
    f"(?:ts|timestamp|time){_TIME_UNIT}",
    ".*timestamp.*|(?:event|report|meas|measurement|sample|log|local|start|begin)time|createdat",
    "(?:periodstart|init|result|record|collect|collection)time|(?:period|interval|rop)start",
    f"(?:t|elapsed|elapsedtime|timeelapsed|uptime|simtime|reltime|timesincestart){_TIME_UNIT}",
    r"(?:date)?time(?:utc|gmt)\d*",
    "date|seconds|millis",
    "(?:period)?(?:end|stop)time",
    "(?:start|begin)date|dateid|day",
    "datetimeid|tstamp|(?:msg|sys)time|start",
)
DATE = "(?:start|begin)?date|dateid|day"
HOUR, MINUTE = "hour(?:id)?", "minute|minid"
ZONE = "(?:dc)?timezone|tz|(?:time|utc|tz|timezone)offset"

IMSI = "(?:ue)?(?:imsi|supi)(?:complete)?"
UE = (
    "(?:ue)?(?:imsi|supi)",
    IMSI,
    "imei|msisdn",
    "(?:ue|user|device|subscriber|terminal)(?:id|name)?",
    "(?:amf|ran|gnb|gnbcu|gnbdu|cu|du)ue(?:ngap|f1ap)?id",
    "(?:ue)?c?rnti",
    "ue(?:index|idx)",
)

PCI = "(?:serving|nr)?(?:pci|physcellid|physicalcellid)"
CHANNEL = "(?:dl|ssb)?(?:e|u|nr)?arfcn|ch"
SITE = "(?:site|gnb|gnodeb|enb|enodeb|e2node|bs|basestation|du)(?:id|name)?"
VENDOR_SITE = (
    "(?:(?:mr|ln|nr|w)?bts|managedelement|[eg]?nodeb(?:function)?|erbs|ne)(?:id|name)?|nbid"
)
# These tell cells with one id apart, but are not taken as the cell themselves.
NODE = "(?:node|mecontext|gnb[cd]u|o?[dr]u|station)(?:id|name)?"
HOST = "(?:host|instance)(?:id|name)?"  # of a gNB, or only of its collector
GLOBAL_CELL = ".*(?:identity|globalid|globalcell|cgi|nci|eci).*"
UNIQUE_CELL = GLOBAL_CELL, SITE, VENDOR_SITE  # as the cell's column, these need no site
CELL_NAME = "(?:.*cell|lncel|nrcel|wcel)name|lncel|nrcel|wcel|e?utrancell(?:fdd|tdd)?|nrcell[cd]u"
LOCAL_CELL = "(?:local|nrdu|eutran(?:fdd|tdd)?)cell(?:id)?|celllocalid|lcrid|(?:lncel|nrcel)id|cid"
OBJECT = "object(?:name)?|measobj(?:instid|ldn)|moid|l?dn"
PLAIN_CELL = (
    "(?:serving|nr|global)?cell(?:id|identity|globalid)?|n?r?cgi|ecgi|nci|eci",
    "cellname|sector(?:id)?",
    CELL_NAME,
)
CELL = (*PLAIN_CELL, PCI, OBJECT, LOCAL_CELL, SITE, VENDOR_SITE)

# The columns of a long table.
_KPI = "(?:kpi|metric|counter|parameter|param|indicator|variable|meas)"
PLAIN_KPI_NAME = "field(?:name)?", f"{_KPI}(?:name|type)?", f"{_KPI}id"
KPI_NAME = (*PLAIN_KPI_NAME, "measurement(?:name)?", "name|key|attribute|series")
DIRECTION = "direction|dir|dlul|uldl"  # a part of the KPI's name
KPI_VALUE = f"(?:{_KPI}|measurement|field)?(?:value|val)|measresult"

# The other columns that are not KPIs, by the reason.
BY_NAME = {
    "a time": "|".join([*TIME, HOUR, MINUTE, ZONE])
    + "|end|slot|subf|(?:s|sub)?frame(?:no|num|number)?|1stsym|tti|year|month|week|weekday|second"
    "|dayofweek|hourofday|is(?:weekend|holiday)|interval|timelevel|gran(?:ularity)?(?:period)?"
    "|period(?:duration)?",
    "an id": "|".join([*UE, *CELL, NODE, HOST, CHANNEL])
    + r"|n(?:cell|lac|arfcn)?\d|cc|lcid|sst|band(?:no|num|number)?|name|operator|carrier"
    "|subnet(?:work)?|[rs]ac|rsi"
    "|bsc|rnc|5?qc?i|cluster|zip|(?:region|area|zip|postal|vendor)(?:code)?|ngrannode|net(?:work)?type"
    "|(?:beam|slice|(?:cell|node|lac)hex)(?:id)?",
    "a position": "(?:pos|position|gps)?[xyz]|long|alt|height|azimuth|bearing|accuracy",
    "a label": "target|rootcause|fold|(?:is)?(?:outage|incident)"
    "|(?:fault|attack|class)(?:type|name|kind|flag|on|active|cat)",
    "a row number": r"table|index|idx|row(?:id)?|no|seq(?:uence)?|sample|step|unnamed\d+"
    r"|indexlevel\d",
    "a host statistic": r"proc[rv]mem(?:kb)?|sysmem|sys(?:tem)?load|threadcount|cpu\d+",
    "a status of the export": "(?:dc)?suspect(?:flag)?",
}

_QUANTITY = (
    "count|cnt|num|nof|nbr|total|tot|sum|avg|average|mean|max|rate|ratio|percent|pct|usage|bits"
    "|utili[sz]ation|throughput|thr?p|volume|traffic|latency|delay|duration|att|attempts?|succ|sr"
    "|success(es)?|fail(ures?)?|errors?|drops?|loss|(conflict|collision|confusion|change|update)s?"
    "|unavailability|downtime"
)
_TIME_WORD = (
    "time|date|start|begin|end|stop|period|result|report(ing)?|record|collect(ion)?|local|utc|gmt"
    "|unix|delta|offset|since|elapsed|uptime|connected(time)?|system|sim|wall|clock|of|day"
    r"|(start|begin|end|stop)time|[mun]?s|secs?|seconds|min|\d+"
)
# For any other name, the first of these that is found in its words decides: `pmErabRel (%)` is
# searched as `pm erab rel`. None stands for a KPI.
BY_WORDS = [
    (None, rf"\b({_QUANTITY})\b(?!.*\bid$)"),  # `rnti_count` is a measurement of RNTIs
    (None, r"^(?=.*\babnormal\b).*\b(rel|releases?|e?rab|drb)\b"),
    (None, r"^(?=.*\blat\b).*\b([du]l|time|pkt|rtt|ping|e 2 e|[mu]s)\b"),  # a latency
    ("a label", r"\b(labels?|anomaly|anomalous|abnormal|unusual|malicious|outlier|truth)\b"),
    ("a label", r"\b(jammer|jamming|jammed|regime|scenario)\b"),
    ("an id", r"\b(id|identity|uuid|imsi|supi|imei|msisdn|tmsi|guti|rnti|plmn|mcc|mnc|tac|lac)\b"),
    ("an id", r"\b(pci|psc|bsic|cgi|nci|cid|(e|u|nr)?arfcn|bcch|(ssb|beam) (idx|index))\b"),
    ("a time", r"\b(timestamp|datetime|epoch|sfn)\b"),
    ("a position", r"\b(lat|latitude|lon|lng|longitude|altitude)\b"),
    # Only as the last word: `src_ip` is an id, and `IP Throughput` is a KPI.
    ("a label", r"\b(fault|faulty|attack|category|class|(alarm|overload|outage|incident) flag)$"),
    ("an id", r"\b(tag|host|ip|port|version)$|cell ?id|ue ?id$|node ?id"),
    ("a time", r"\bdate$"),
    ("a position", r"\b(pos|position|gps)$"),
    # With any other word, a time is a duration, and so a KPI: `round_trip_time`.
    ("a time", rf"^(?=.*(time|elapsed))(({_TIME_WORD})( |$))+$"),
]
