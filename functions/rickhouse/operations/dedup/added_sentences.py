"""Finding the sentences that a judge task covers, from the two versions that it names."""

from dataclasses import replace

from cachetools import LRUCache
from more_itertools import unique_everseen

from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.records import Record
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_versions
from rickhouse.text.sentences import Sentence, split_sentences

_MAX_CHECKPOINT_BYTES = 32_000_000
# The approximate size of a record without its content.
_RECORD_OVERHEAD_BYTES = 2_000


class AddedSentenceReader:
    """Tasks run newest first, so each resumes from the version at which its entry's previous task stopped.

    Replaying the revisions from the current version for each task would take quadratic time.
    """

    def __init__(self) -> None:
        # The oldest version read, by entry id and `Record.tick`. Every write changes the tick.
        self._checkpoints = LRUCache[tuple[str, int], Record](_MAX_CHECKPOINT_BYTES, _estimate_size)

    def read_sentences(self, context: Context, task: JudgeTask, record: Record) -> list[Sentence]:
        """Return the distinct sentences added between `task.since` and `task.version`.

        Reading those versions instead of the current one keeps the offset `task.done` valid after edits.
        """
        content_by_version = self._read_contents(context, task, record)
        old_keys = {sentence.key for sentence in split_sentences(content_by_version.get(task.since, ""))}
        content = content_by_version.get(task.version, record.entry.content)
        return [
            sentence
            for sentence in unique_everseen(split_sentences(content), lambda sentence: sentence.key)
            if sentence.key not in old_keys and task.sentence in (None, sentence.key)
        ]

    def _read_contents(self, context: Context, task: JudgeTask, record: Record) -> dict[int, str]:
        """Return the content of versions `task.version` and `task.since`, omitting a missing one."""
        key = record.entry.id, record.tick
        checkpoint = self._checkpoints.get(key)
        start = checkpoint if checkpoint and checkpoint.entry.version >= task.version else record
        content_by_version = {}
        for entry, written in entry_versions.iter_all_versions(context, start):
            if entry.version in (task.version, task.since):
                content_by_version[entry.version] = entry.content
            if entry.version <= (task.since or task.version):
                self._checkpoints[key] = replace(record, entry=entry, written=written)
                break
        return content_by_version


def _estimate_size(record: Record) -> int:
    return len(record.entry.content) + _RECORD_OVERHEAD_BYTES
