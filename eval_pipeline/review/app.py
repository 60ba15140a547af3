"""The routes. A page is read with GET; an action is a POST of a form's fields, as JSON."""

import json
from collections.abc import Callable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from eval_pipeline.records.problems import BadInput, Fatal
from eval_pipeline.review.guard import Guard
from eval_pipeline.review.pages import (
    answers,
    cases,
    comparison,
    deciding,
    evidence,
    front,
    judges,
    labels,
    modes,
    paid,
    preference,
    sheets,
    team,
)
from eval_pipeline.review.people import BROWSER_COOKIE, person_of
from eval_pipeline.review.rendering import render
from eval_pipeline.review.suites import Suites
from eval_pipeline.review.visit import ActionResult, Page, Visit

Show = Callable[[Visit], Page | Response | str]
"""Text is an address to go to."""

PAGES: dict[str, Show] = {
    "/": modes.ranking_page,
    "/suites": front.front_page,
    "/report": front.report_page,
    "/ranking": modes.ranking_page,
    "/brief.md": modes.brief_page,
    "/next": cases.next_case,
    "/case": cases.case_page,
    "/cases": cases.list_page,
    "/group": cases.group_page,
    "/regression": cases.regression_page,
    "/answers": answers.answers_page,
    "/answers.csv": answers.download,
    "/modes": modes.modes_page,
    "/drafts": modes.drafts_page,
    "/split": modes.split_page,
    "/judge": judges.judge_page,
    "/paid": paid.paid_page,
    "/progress": paid.progress_part,
    "/team": team.team_page,
    "/second": team.second_opinion_page,
    "/labels": labels.labels_page,
    "/fix": labels.fix_page,
    "/relabel": labels.relabel_page,
    "/audit": labels.audit_page,
    "/compare": comparison.comparison_page,
    "/pair": comparison.pair_page,
    "/prefer": preference.prefer_page,
    "/preferred": preference.results_page,
    "/annotations.csv": sheets.download,
}
ACTIONS: dict[str, Callable[[Visit], ActionResult]] = {
    "run": front.start_run,
    "name": team.give_name,
    "note": deciding.note,
    "decide": deciding.decide,
    "settle": deciding.settle,
    "accept": deciding.accept_group,
    "undo": deciding.undo,
    "regression": cases.add_regression,
    "answers": answers.save,
    "draft": modes.draft,
    "propose": modes.propose,
    "add-modes": modes.add,
    "pattern-slice": evidence.add_slice,
    "pattern-mode": evidence.add_mode,
    "group-mode": evidence.add_group_mode,
    "edit-mode": modes.edit,
    "merge-mode": modes.merge,
    "split-mode": modes.split,
    "remove-mode": modes.remove,
    "judge": judges.act,
    "stop": paid.stop,
    "relabel": labels.relabel,
    "fix": labels.fix,
    "audit": labels.audit,
    "prefer": preference.prefer,
    "import": sheets.upload,
}
_LARGEST_FORM = 64 << 20
_COOKIE_SECONDS = 400 * 24 * 3600
_FRESH = {"cache-control": "no-store"}


def create_app(suites: Suites, author: str, token: str | None = None) -> Starlette:
    """`author` is the name of whoever started it."""

    def page(request: Request) -> Response:
        query, path, person = request.query_params, request.scope["path"], person_of(request, author)
        visit = Visit(suites, person, {name: query.getlist(name) for name in query})
        response = _answer(
            visit,
            "/suites"
            if path == "/" and suites.opens_on_front_page and not (visit["suite"] or visit["run"])
            else path,
        )
        if person.browser and BROWSER_COOKIE not in request.cookies:
            response.set_cookie(
                BROWSER_COOKIE, person.browser, _COOKIE_SECONDS, httponly=True, samesite="lax"
            )
        return response

    async def action(request: Request) -> Response:
        # Another site's page cannot send this type without asking first, and nothing here says yes.
        if request.headers.get("content-type", "").split(";")[0] != "application/json":
            return _json({"problems": ["Send the form as application/json."]}, 415)
        if (act := ACTIONS.get(request.path_params["name"])) is None:
            return _json({"problems": ["There is no such action."]}, 404)
        try:
            visit = Visit(suites, person_of(request, author), await _form(request))
            done = await run_in_threadpool(act, visit)
        except (BadInput, Fatal) as error:
            return _json({"problems": str(error).splitlines()}, 503 if isinstance(error, Fatal) else 400)
        return _json({"say": done.say, "go": done.go, "undo": list(done.undo)})

    routes = [
        Mount("/static", StaticFiles(packages=[("eval_pipeline.review", "static")])),
        Route("/api/{name}", action, methods=["POST"]),
        Route("/{path:path}", page),
    ]
    return Starlette(routes=routes, middleware=[Middleware(Guard, token=token)])


def _answer(visit: Visit, path: str) -> Response:
    try:
        if path not in PAGES:
            raise BadInput("There is no such page.")
        shown = PAGES[path](visit)
        if isinstance(shown, Page):
            return HTMLResponse(render(shown, visit, path), headers=_FRESH)
        return RedirectResponse(shown, 303, _FRESH) if isinstance(shown, str) else shown
    except (BadInput, Fatal) as error:
        problem = Page("problem", {"problems": str(error).splitlines()})
        status = 503 if isinstance(error, Fatal) else 400 if path in PAGES else 404
        return HTMLResponse(render(problem, visit, path), status, _FRESH)


async def _form(request: Request) -> dict[str, list[str]]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            raise BadInput("That is too large to send. Use the command line.")
    try:
        sent = json.loads(body)
        form = {name: [value] if isinstance(value, str) else list(value) for name, value in sent.items()}
        return {
            name: [text.encode(errors="replace").decode() for text in texts] for name, texts in form.items()
        }
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise BadInput("A form is a JSON object of texts, or of lists of texts.") from None


def _json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, _FRESH, "application/json")
