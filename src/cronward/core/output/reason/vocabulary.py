"""The words in which programs of any kind report failure, give advice and show progress."""

import re


def _any_word(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{alternatives})(?!\w)", re.VERBOSE | re.IGNORECASE)


LABELLED = 2  # The weight that a label such as `ERROR:` or an exception's class gives to a line.

# A level counts near the start of a line: in capitals, in brackets, before a colon, or as `level=error`.
# Only an error's may follow other words, since "user info:" and "disk usage:" are no levels.
LEVEL = re.compile(
    r"""
      (?:
          .{0,60}?(?<![\w-])(?=[A-Z]{3,}+\b | (?<=[\[<="])\w++[\]>"\ ] | \w++(?:\[\w++\])?\ ?:)
        | (?:[a-z]++\ |\W++|[^:]{1,40}+:\ )?(?=[Ee]rror\ )
      )
      (?:
          (?P<error>(?i:fatal|panic|critical|crit|emergency|severe|error|err|exception)|E(?=:))
        | (?:(?<![a-z]\ )|(?=[A-Z]{3}))(?i:
              (?P<warning>warning|warn|w(?=:)) | (?P<info>info|debug|trace)
            | (?P<aside>deprecated|deprecation|notice) | (?P<hint>hint|note|help|tip|usage|detail)
          )
      )\b
    """,
    re.VERBOSE,
)
JSON_LEVEL = re.compile(r'"(?:level|level_name|severity)": ?"(\w++)"')
EXCEPTION = re.compile(
    r"[a-z](?:Error|Exception)(?:\]?:| \[\w++\]:|\)|$)|^(?:\w++::)++\w++: |\((?:\w++::)++\w++\)$|\bpanicked at "
)
ROOT = re.compile(r"(?i:\[cause\]|caused by|root cause):")

FAILURE = _any_word(r"""
      errors? | fail(?:s|ed|ure|ures|ing)? | fatal | exception | panic(?:ked)? | abort(?:ed|ing)? | crashed | died
    | cannot | can\ ?not | could\ not | unable | (?:ca|could|wo|did|does|do|is|was)n['\u2019]t | not\ (?:be\ )?\w+ed
    | (?:do|does|did|will|would)\ not | unsuccessful | problem | went\ wrong | refus(?:es|ing) | giving\ up
""")
# What is wrong, in words that apply to anything.
FAULT = _any_word(r"""
      not\ (?:found|exist|a|an|in|valid|set|running|available|allowed|supported|installed|writable|readable|defined)
    | no\ (?:\w++\ ){1,3}(?:found|available|given|specified|provided) | no\ (?:rule|matching|valid|module)
    | invalid | illegal | incorrect | wrong | bad | malformed | corrupt(?:ed|ion)? | damaged | broken | truncated
    | unknown | unrecogni[sz]ed | undefined | unbound | unsupported | unexpected(?!\ error) | missing | mismatch
    | expired | locked | deadlock | already | exceed(?:ed|s) | exhausted | too\ (?:many|long|large|big|old|few)
    | denied | refused | rejected | forbidden | unauthori[sz]ed | unavailable | unreachable | unreadable | timeout
    | required | requires | must | is\ (?:empty|full|down) | duplicate | violates | conflicts? | syntax\ error
    | (?:http\S*+|status|code|error|returned|response):?\ [45]\d\d | insufficient | killed | untrusted
    | could\ not\ find
""")
# The C library's error texts and their kin. These are the root of whatever is reported after them.
SYSTEM_FAULT = _any_word(r"""
      no\ such\ \w++ | permission\ denied | access\ denied | no\ space\ left | read-only\ file\ system | quota\ exceeded
    | input/output\ error | (?:is|not)\ a\ directory | operation\ not\ permitted | file\ exists | file\ too\ large
    | connection\ (?:refused|reset) | timed\ out | no\ route\ to | network\ is\ unreachable | stale\ file\ handle
    | (?:could\ not|unable\ to|cannot)\ (?:resolve|allocate) | name\ or\ service\ not\ known | name\ resolution
    | out\ of\ memory | too\ many\ open\ files | already\ in\ use | resource\ (?:busy|temporarily) | segmentation\ fault
    | (?:authentication|verification|verify|login)\ failed | command\ not\ found | does\ not\ exist
    | (?-i:E(?:NOENT|ACCES|PERM|NOSPC|CONN[A-Z]++|TIMEDOUT|NOTFOUND))(?=:|\ \S)
""")
NO_FAILURES = _any_word(r"""
      (?:0|no|without)\ (?:\w++\ )?(?:errors?|fail(?:ed|ures?)|problems?|missing)
    | (?:errors?|fail(?:ed|ures?)|missing)(?:\ ?[:=])?\ *+0(?![.:\w])
""")
CARRIES_ON = _any_word(r"retry(?:ing)?\ in | retrying | trying\ again | will\ retry | ignor(?:ed|ing) | falling\ back")

EXIT_STATUS = _any_word(r"""
      (?:exit(?:ed|ing)?|return(?:ed)?|failed|terminat(?:ed|ing)|ended|finished)[\ _](?:\S++\ ){0,3}?
        (?:code|status|value|rc)[\ :=(]*+[12]?\d?\d
    | (?:exited\ with|errorlevel|error\ code:?|\(code|\]\ error)\ [12]?\d?\d | non-?zero\ (?:exit|return|status)
    | \d++\ exit\ status | error\ (?:code|errno|syscall):?\ \S++$
""")
SUMMARY = _any_word(r"""
      \d++\ (?:\w++\ )?(?:errors?|failures?|failed|problems?) | (?:errors|failures|failed)[:=]\ *+\d++
    | command(?:\ .*)?\ failed | (?:not|un)\ ?recoverable
    | (?<![\w\ ])\ ?(?:\w++\ ){1,3}(?:has\ )?failed(?=[.!]*+$|\ (?:in|after)\ \d\S*+$)
    | (?:with|had|were|some)\ (?:errors|failures) | error\ occurr?ed\ at
""")
GIVES_UP = _any_word(r"aborted | aborting | giving\ up")
# What follows from an earlier error, or points back to it.
CONSEQUENCE = _any_word(r"""
      broken\ pipe | unexpectedly\ closed | closed\ unexpectedly | lost\ connection$ | hung\ up
    | unexpected\ (?:eof|end\ of\ file)$ | (?:previous|prior|earlier|above|preceding)\ errors? | (?:see|errors?)\ above
    | (?<!:\ )the\ following\ .*(?:not|fail|invalid).*:$ | \S++\ \(fail\w*+\)$
""")
# A word that tells more than that something failed.
CONTENT = re.compile(
    r"""\b(?!(?:an?|the|is|was|has|have|with|now|there|all|unexpected|unknown|fatal|critical|errors?|err|exception
    |fail\w*+|occurr?ed|exit\w*+|stop\w*+|terminat\w++|quitting|abort\w*+|something|went|wrong|oops|sorry)\b)[^\W\d_]{2}""",
    re.VERBOSE | re.IGNORECASE,
)

ADVICE_OPENING = re.compile(
    r"""
      [(\[]?(?:
          help | please | try | see | use | run | re-?run | check | make\ sure | ensure | consider | ask | visit | refer
        | read\ the | type | perhaps | maybe | did\ you | if\ (?:you|this|there|the|it) | learn\ more | more\ info\w*+
        | you\ (?:can|may|might|should|could|probably) | for\ (?:more|further|help|details)
        | to\ (?:see|fix|add|get|debug|enable|disable|learn|resolve)
      )\b(?![\w./:-]|\ (?:\S++\ ){0,2}?(?:failed|error:)|\ of\ )  # not "Check failed"
    | (?:is|are|do|does|did|have|has)\ .*\?$
    """,
    re.VERBOSE | re.IGNORECASE,
)
ADVICE = _any_word(r"""
      can\ be\ (?:used|found) | for\ (?:more\ )?(?:details|information|info|help) | \w++\ --help | please
    | (?:complete|full|debug)\ (?:log|trace) | is\ deprecated | report\ (?:this|bugs?|\S.{0,40}\ (?:at|to))
""")
PROGRESS = re.compile(
    r"""
      [\W\d]*+(?i:
          (?!missing|nothing|something|warning)[a-z]{2,}ing | done | ok | success\w*+ | finished | complete | sent
        | (?:start|process|sync|connect|creat|add|remov|delet|sav|updat|import|export|load|copi|upload|download)e?d
      )\b
    | .*(?:\d%|B/s|\.\.\.$|\b(?i:successfully|done|ok)\W*+$)
    | [\w.]++\ v?\d++\.[\d.]++$  # a program and its version
    | [A-Z][\w\ ().]{0,40}+:\ ++\d  # a statistic
    """,
    re.VERBOSE,
)
