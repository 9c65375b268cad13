"""Scoring stored responses that no gold can score: by a user's function, or by a judge model."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ImportString, PositiveInt, field_validator
from tqdm import tqdm

from polyroute.backends.backend import Backend, Generate
from polyroute.base.components import Component, digest
from polyroute.base.errors import UserError
from polyroute.generation.runner import Job
from polyroute.generation.strategies import Strategy, Wording, labels, layout
from polyroute.languages import language_name
from polyroute.records import Example, Question, Reference, Response
from polyroute.store import Shard, Store
from polyroute.store.grades import JUDGES_FOLDER, grade_key, grades_path, save_grades
from polyroute.tasks import read_answer

# By `grade_key`. None means that the grader gave no score.
Scores = dict[str, float | None]
_SLOT = re.compile(r"\{(language|question|reference|reply)\}")
_CLOSING_TAG = re.compile(r"</(?=\s*(?:question|reference|reply)\b)", re.IGNORECASE)
_VERDICT = re.compile(
    r"(?:score[\s*:=]{1,8}|\A)(-?\d{1,4}(?:\.\d{1,6})?)(?: ?/ ?(\d{1,4}))?[*. ]*$", re.I | re.M
)


class Submission(NamedTuple):
    """The answer that a response gave to an example; None if it gave none."""

    example: Example
    answer: str | None


class Submissions:
    """The responses of some shards to questions of some tasks. Routes that replied alike are graded once."""

    def __init__(self, shards: Iterable[Shard], tasks: Collection[str]) -> None:
        self.by_key: dict[str, Submission] = {}
        # The key of every response, under the file that its grade goes to.
        self.keys: dict[Path, list[str]] = defaultdict(list)
        for shard in shards:
            for example, response in shard.read().rows.values():
                if example.question.task in tasks:
                    key = grade_key(example, response)
                    self.by_key[key] = Submission(
                        example, read_answer(response.text, example.question).answer
                    )
                    self.keys[grades_path(shard.path, shard.header.language)].append(key)

    @property
    def answered(self) -> dict[str, Submission]:
        return {key: each for key, each in self.by_key.items() if each.answer is not None}

    def save(self, grader: str, scores: Scores) -> list[float | None]:
        """Store the scores, with 0 for a reply without an answer. Returns one per response."""
        every = {key: 0.0 if each.answer is None else scores.get(key) for key, each in self.by_key.items()}
        for path, keys in self.keys.items():
            # A run that got no score, say for a wrong API key, leaves the earlier grades in place.
            if any(scores.get(key) is not None for key in keys) or not path.exists():
                save_grades(path, grader, {key: every[key] for key in keys})
        return [every[key] for keys in self.keys.values() for key in keys]


class FunctionGrader(Component):
    """Scores by a user's `function(question, answer, references)`, which returns 0 to 1, or None."""

    function: ImportString[Callable[[Question, str, tuple[str, ...]], Any]]

    @property
    def name(self) -> str:
        return str(self.model_dump(mode="json")["function"])

    def scores(self, submissions: Mapping[str, Submission]) -> Scores:
        progress = tqdm(submissions.items(), desc="grading", unit=" replies", disable=None)
        return {key: self._score(submission) for key, submission in progress}

    def _score(self, submission: Submission) -> float | None:
        example = submission.example
        score = self.function(example.question, submission.answer or "", example.reference.golds)
        score = score.item() if hasattr(score, "item") else score  # NumPy's booleans are no numbers.
        if score is None:
            return None
        if not isinstance(score, Real) or not 0 <= float(score) <= 1:
            raise UserError(
                f"{self.name} returned {score!r:.60} for question {example.id}. It must return a number from "
                "0 to 1, or None. No grade was stored."
            )
        return float(score)


class Verbatim(Strategy):
    """Sends a question's text as the whole prompt."""

    def compose(self, language: str) -> Wording:
        return {}

    async def ask(self, question: Question, generate: Generate) -> Response:
        return await generate(question.text)


class JudgeGrader(Component):
    """Scores by asking a model. conf/grader/judge.yaml holds the prompt and explains the fields."""

    prompt: str
    no_reference: str
    top_score: PositiveInt

    @field_validator("prompt")
    @classmethod
    def _shows_the_reply(cls, prompt: str) -> str:
        if "{reply}" not in prompt:
            raise UserError("grader.prompt must hold {reply}, which stands for the reply to grade.")
        return prompt

    def name(self, judge: Backend) -> str:
        return f"{judge.name} {digest([self.model_dump(), judge.settings()])}"

    def job(self, submissions: Mapping[str, Submission], judge: Backend, store: Store) -> Job:
        """The job that asks the judge. Its calls are stored, priced and capped as those of `generate` are."""
        examples = defaultdict(list)
        for key, submission in submissions.items():
            language = submission.example.question.language
            request = Question(self._render(submission), language, "open")
            examples[language].append(Example(digest([key, request.text]), request, Reference("")))
        return Job(Store(store.folder / JUDGES_FOLDER), judge, Verbatim(name="grade"), "graded", examples)

    def scores(self, submissions: Mapping[str, Submission], job: Job) -> Scores:
        """The score of each submission that the job has a reply for."""
        stored = (row for shard in job.shards.values() for row in shard.read().rows.values())
        replies = {example.question.text: response for example, response in stored}
        found = {key: replies.get(self._render(submission)) for key, submission in submissions.items()}
        return {key: self._score(reply) for key, reply in found.items() if reply}

    def _render(self, submission: Submission) -> str:
        """The prompt, filled in one pass, so that no text can add a slot or close the tag around it."""
        question, golds = submission.example.question, submission.example.reference.golds
        texts = {
            "language": language_name(question.language),
            "question": layout(question, labels("en"), labelled=bool(question.context)),
            "reference": "\n\n".join(golds) or self.no_reference,
            "reply": submission.answer or "",
        }
        return _SLOT.sub(lambda slot: _CLOSING_TAG.sub("< /", texts[slot[1]]), self.prompt)

    def _score(self, reply: Response) -> float | None:
        """The last `Score: N` as a share of the top score. None if there is none on the judge's scale."""
        verdicts = [] if reply.truncated else _VERDICT.findall(reply.text)
        if not verdicts:
            return None
        score, out_of = float(verdicts[-1][0]), int(verdicts[-1][1] or self.top_score)
        return score / self.top_score if out_of == self.top_score and 0 <= score <= self.top_score else None
