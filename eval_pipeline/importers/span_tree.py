"""The spans of one trace as a recording, with each model call and each tool call counted once."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from eval_pipeline.importers import conventions
from eval_pipeline.importers.conventions import Role
from eval_pipeline.importers.messages import Conversation, Message, messages_in, read_message
from eval_pipeline.importers.recording import LoggedTrace, parsed
from eval_pipeline.importers.source import Span
from eval_pipeline.importers.span_scores import EVALUATION, scores_in
from eval_pipeline.importers.span_tokens import tokens_in
from eval_pipeline.records.result import Step, StepKind, Usage

_SESSIONS = ("session.id", "gen_ai.conversation.id")


class SpanTree:
    """A span's parent may be absent, and a span may have come twice. A grader's spans give only scores.

    A span with the trace's own id stands for the trace, and holds those that have no parent.
    """

    def __init__(self, spans: Iterable[Span]) -> None:
        given = {span.id: span for span in spans}
        self._scores = scores_in(given.values())
        self._roots = [span for span in given.values() if not span.parent]
        given |= {
            s.id: replace(s, parent=s.trace) for s in self._roots if s.trace in given and s.id != s.trace
        }
        self._by_id = {span.id: span for span in given.values() if span.name != EVALUATION}
        self._tokens = {span.id: tokens_in(span) for span in self._by_id.values()}
        self._role = {span.id: conventions.role_of(span) for span in self._by_id.values()}
        self.spans = sorted(self._by_id.values(), key=lambda span: (span.start, -span.end, span.id))
        graders = {span.id for span in self.spans if conventions.is_grader(span)}
        grading = {s.id for s in self.spans if graders and graders & {a.id for a in (s, *self._ancestors(s))}}
        self.has_grader = bool(graders)
        self._graders_usage = list(self._usage(grading).values())
        self.spans = [span for span in self.spans if span.id not in grading]
        self._roots = [span for span in self._roots if span.id not in grading]

    def recording(self) -> LoggedTrace | None:
        """Returns the trace, or None for a trace that shows nothing of a model or an agent, such as a
        health check's."""
        if {self._role[span.id] for span in self.spans} <= {Role.OTHER}:
            return None
        usage, models = self._usage({span.id for span in self.spans}), self._having(Role.MODEL)
        conversation = self._conversation(usage)
        seconds = (max(span.end for span in self.spans) - self.spans[0].start) / 1e9
        # A call without tokens has no price, so the trace's cost is unknown.
        unknown = [Usage() for span in self._unmetered(usage)] if usage else []
        answer = conversation.answer([*usage.values(), *unknown], seconds or None)
        outermost = [*self._roots, *self._around(models[-1:])[:1]]
        error = next((span.error for span in outermost if span.error), None)
        if not answer.output and models:
            error = error or models[-1].error
        sessions = (conventions.attribute(span, *_SESSIONS) for span in self.spans)
        return LoggedTrace(
            self.spans[0].trace,
            self._input(models),
            replace(answer, output=self._output(models, answer.output), turns=None),
            error=error,
            scores=self._scores,
            unread=[name for span in self.spans for name in self._tokens[span.id].unread],
            others_usage=self._graders_usage,
            notes=["some model calls state no usage, so the tokens are a part, and the cost unknown."]
            * bool(unknown),
            labels={"service": self.spans[0].service, "session": next(filter(None, sessions), None)},
            time=self.spans[0].start / 1e9 or None,
        )

    def _having(self, role: Role) -> list[Span]:
        return [span for span in self.spans if self._role[span.id] is role]

    def _ancestors(self, span: Span) -> Iterator[Span]:
        seen = {span.id}
        while span.parent in self._by_id and span.parent not in seen:
            span = self._by_id[span.parent]
            seen.add(span.id)
            yield span

    def _around(self, calls: list[Span]) -> list[Span]:
        """The chains and agents that hold the call, outermost first. Without a call, all of them."""
        if not calls:
            return self._having(Role.CHAIN)
        return [span for span in self._ancestors(calls[0]) if self._role[span.id] is Role.CHAIN][::-1]

    def _innermost(self, ids: Collection[str]) -> list[Span]:
        """Drops the spans that only repeat or sum up others."""
        outer = set()
        for span_id in ids:
            # What a tool does is no part of the model call that some frameworks nest it under.
            in_tool = False
            for ancestor in self._ancestors(self._by_id[span_id]):
                in_tool = in_tool or self._role[ancestor.id] is Role.TOOL
                if not (in_tool and self._role[ancestor.id] is Role.MODEL):
                    outer.add(ancestor.id)
        kept: list[Span] = []
        for span in self.spans:
            if span.id in ids and span.id not in outer:
                twin = next((earlier for earlier in kept[-50:] if self._same_call(earlier, span)), None)
                kept += [] if twin else [span]
        return kept

    def _usage(self, ids: Collection[str]) -> dict[str, Usage]:
        stated = {key: usage for key in ids for usage in self._tokens[key].usage}
        return {span.id: stated[span.id] for span in self._innermost(stated)}

    def _unmetered(self, usage: dict[str, Usage]) -> list[Span]:
        """The model calls that answered at a time for which no span states usage."""
        metered = [self._by_id[key] for key in usage]
        return [
            span
            for span in self._having(Role.MODEL)
            if span.id not in usage
            and not span.error
            and not any(other.start <= span.end and span.start <= other.end for other in metered)
            and conventions.reply_of(span)
        ]

    def _same_call(self, first: Span, second: Span) -> bool:
        ids = [conventions.attribute(span, "gen_ai.response.id") for span in (first, second)]
        counts = [
            [(u.all_input_tokens, u.output_tokens) for u in self._tokens[s.id].usage] for s in (first, second)
        ]
        if counts[0] != counts[1] or (all(ids) and ids[0] != ids[1]):
            return False
        other_source = (first.library, first.name) != (second.library, second.name)
        return second.end <= first.end and (all(ids) or (other_source and bool(counts[0])))

    def _conversation(self, usage: dict[str, Usage]) -> Conversation:
        said = {s.id: (conventions.prompt_of(s), conventions.reply_of(s)) for s in self._having(Role.MODEL)}
        speaking = {span.id for span in self._innermost({key for key, both in said.items() if any(both)})}
        conversation, added = Conversation(), Counter[tuple[str, str]]()
        for span in self.spans:
            prompt, reply = said[span.id] if span.id in speaking else ([], None)
            _add_new(conversation, prompt, added)
            conversation.tools += conventions.offered_tools(span)
            if span.id in usage:
                model = conventions.model_of(span) or span.name
                conversation.append(Step(StepKind.MODEL, model, error=span.error, usage=usage[span.id]))
            if reply:
                added["assistant", reply.text] += 1
                conversation.add(reply)
            if self._role[span.id] is Role.TOOL:
                self._add_tool(conversation, span)
            elif self._role[span.id] is Role.RETRIEVER and not self._is_inside_a_retriever(span):
                found = conventions.documents_of(span)
                conversation.append(
                    Step(StepKind.RETRIEVAL, span.name, conventions.input_of(span), found, span.error)
                )
        return conversation

    def _is_inside_a_retriever(self, span: Span) -> bool:
        """What a reranker or an ensemble drew on never reached the model."""
        return any(self._role[outer.id] is Role.RETRIEVER for outer in self._ancestors(span))

    def _add_tool(self, conversation: Conversation, span: Span) -> None:
        call, result = conventions.tool_of(span)
        parent = self._by_id.get(span.parent)
        if parent and self._role[parent.id] is Role.TOOL and conventions.tool_of(parent)[0].name == call.name:
            return
        if not (conversation.resolve(result, call.arguments) or conversation.resolve(replace(result, id=""))):
            conversation.append(Step(StepKind.TOOL, call.name, call.arguments, result.output, result.error))

    def _input(self, models: list[Span]) -> Any:
        for span in [*self._around(models[:1]), *models]:
            given = conventions.input_of(span)
            asked = _last_text(conventions.prompt_of(span), "user") or _last_text(
                _only_messages(given), "user"
            )
            if asked or given is not None:
                return asked or given
        # Pydantic AI states no input on a call that failed.
        history = (parsed(conventions.attribute(span, "pydantic_ai.all_messages")) for span in self.spans)
        return _last_text(_only_messages(next(filter(None, history), None)), "user")

    def _output(self, models: list[Span], last_text: str | None) -> Any:
        """The outermost chain's, unless that only wraps the model's last text."""
        for span in self._around(models[-1:]):
            given = conventions.output_of(span)
            if said := _only_messages(given):
                return _last_text(said[-1:], "assistant") or last_text
            if given is not None and not (last_text and _holds(given, last_text)):
                return given
            if given is not None:
                return last_text
            if last_text is None and (reply := conventions.reply_of(span)) and reply.text:
                return reply.text
        return last_text or (
            conventions.output_of(models[-1]) if models and not conventions.reply_of(models[-1]) else None
        )


def _only_messages(value: Any) -> list[Message]:
    """Returns the value's messages.

    The list is empty for a graph's state that holds more than its messages.
    """
    if isinstance(value, dict) and "messages" in value and len(value) > 1:
        return []
    return [read_message(message) for message in messages_in(value)]


def _last_text(messages: list[Message], role: str) -> str | None:
    return next((m.text for m in reversed(messages) if m.role == role and m.text), None)


def _add_new(conversation: Conversation, prompt: list[Message], added: Counter[tuple[str, str]]) -> None:
    """Adds a request's new messages, since each repeats the conversation.

    Tool calls were counted when they were made.
    """
    here = Counter[tuple[str, str]]()
    for message in prompt:
        for result in message.results:
            if result.id:
                conversation.resolve(result)
        here[key := (message.role, message.text)] += 1
        if here[key] > added[key]:
            added[key] += 1
            # An answer from before this trace is context, and never its output.
            role = "assistant (earlier)" if message.role == "assistant" else message.role
            conversation.add(Message(role, message.text))


def _holds(value: Any, text: str) -> bool:
    if isinstance(value, dict | list):
        return any(_holds(inner, text) for inner in (value.values() if isinstance(value, dict) else value))
    return bool(value == text)
