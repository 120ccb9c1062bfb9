"""English word classes. In other languages, detection relies on numerals, names and the NLI model."""

import re


def _to_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# The colon is the verb of a field such as `Max upload: 10 MB`.
COPULAS = _to_set("is are was were be been am :")
AUXILIARIES = COPULAS | _to_set(
    "has have had do does did can cannot could may might must shall should will would"
)
DEFINITE_DETERMINERS = _to_set("the our my your their his her its 's")
DETERMINERS = DEFINITE_DETERMINERS | _to_set("a an each every all any some this that these those")
PRONOUNS = _to_set("i we you it they he she")
NEGATIONS = _to_set("not no never cannot none nobody nothing neither nor without avoid")
# These adverbs usually come between the subject and the verb.
VERB_ADVERBS = _to_set("now also still only always never usually currently just not no")
FUNCTION_WORDS = (
    AUXILIARIES
    | DETERMINERS
    | PRONOUNS
    | NEGATIONS
    | VERB_ADVERBS
    | _to_set("of in on at to for from by with as into per via about")
    | _to_set("and or but if so than then there when where which who what while us them")
    | _to_set("longer anymore too very being 're 'll 've 'd 'm ,")
)
IRREGULAR_PAST_FORMS = _to_set(
    "was were had did took went ran got made came became began left led paid sold bought sent spent held "
    "fell rose grew won lost met saw gave wrote built found kept chose hit"
)
# A sentence that starts with one of these depends on the previous sentence.
BACK_REFERENCES = _to_set("this that these those it they then thus so but however also")
# The stems of predicates that are commonly true of several values at once.
ADDITIVE_STEMS = _to_set(
    "speak support like love enjoy know play includ contain offer visit attend member train certifi"
)
# These introduce a condition or a scope: "in winter", "for students", "when loaded".
QUALIFIER_WORDS = _to_set("in on for at within during when if")
NAMING_WORDS = _to_set("called named known name renamed rebranded")
# A statement with one of these adds to what is known.
ADDITION = re.compile(r"\b(?:also|additionally|in addition)\b|\b(?:too|as well)$")
# In a title, these words describe the note rather than its subject.
DOCUMENT_WORDS = _to_set(
    "note notes meeting minutes standup journal log wiki faq readme handbook guide runbook onboarding "
    "overview summary update updates"
)
ENVIRONMENT_BY_WORD = {
    word: word for word in ("production", "staging", "sandbox", "development", "qa", "uat")
}
ENVIRONMENT_BY_WORD |= {"prod": "production", "dev": "development"}

# The patterns below match lowercase words that are joined by single spaces.
_TAKE_OVER = "(?:takes?|took|taken|taking) over"
# A role that has one assignee at a time.
ROLE = re.compile(
    r"\b(?:(?:own|lead|manage|maintain|chair|head|handle|approve|coordinate|oversee)s?\b|runs\b|teaches"
    r"|(?:is|are|as)(?: now)?(?: the| our)(?= \w)|(?:responsible|on call|on duty) for|in charge of"
    rf"|looks? after|{_TAKE_OVER}|succeed(?:s|ed)|replace[sd])"
)
# An announcement that something has changed.
CHANGE = re.compile(
    r"\b(?:now|no longer|any ?more|instead|rather than|as of|starting|effective|formerly|new name"
    rf"|{_TAKE_OVER}"
    r"|(?:mov|migrat|chang|renam|replac|relocat|rais|increas|reduc|decreas|reschedul|postpon|upgrad|retir"
    r"|discontinu|deprecat|ceas|remov)(?:ed|ing)"
    r"|(?:switch|lower|extend|shorten|succeed|stopp|dropp|cancell?|bump|push|transferr|abolish|scrapp|rebrand"
    r"|shift|reassign|hand|decommission|end)ed"
    r"|cut|withdrawn|shut down|in place of|becomes|became|went (?:up|down|from)"
    r"|\w+ed(?=(?: \S+){0,6} from(?: \S+){1,3} to ))\b"
)
# In such an announcement, the words that introduce the old value and the new value.
OLD_VALUE = re.compile(
    r"\b(?:from|instead of|in place of|rather than|replac(?:es|ed|ing)(?! by| with)|succeed(?:s|ed)"
    r"|formerly|previously|used to be)\b"
)
NEW_VALUE = re.compile(r"\bto\b")
# "The language of", "the city of": the definite article implies that there is one value.
DEFINITE_SLOT = re.compile(r"\bthe \w+ of\b")
