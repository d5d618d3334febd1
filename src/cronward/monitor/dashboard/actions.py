"""The pages that change something. Each change goes through the monitor's own operations."""

from contextlib import suppress
from typing import Any

from starlette.responses import Response

from cronward.monitor.dashboard import forms
from cronward.monitor.dashboard.rendering import redirect
from cronward.monitor.dashboard.visit import Form, Visit
from cronward.monitor.errors import InvalidSetting, NotPaused, TooManyChecks
from cronward.monitor.rules.check import Check
from cronward.monitor.storage.queries import refuse_taken_slug

UNPROCESSABLE = 422
# With these, an admin who is limited to tags could take another job's pings, or alert another's channel.
REACH_FURTHER = ("slug", "tags", "channels")


async def ask_new(visit: Visit) -> Response:
    return await _check_form(visit, None, forms.new_check_form(), {})


async def ask_edit(visit: Visit) -> Response:
    check = await visit.check()
    return await _check_form(visit, check, forms.check_form(check, visit.channels), {})


async def create(visit: Visit) -> Response:
    uuid = forms.new_uuid(visit.form)
    settings, errors = await _read_check(visit, None, uuid)
    if not errors:
        try:
            return _back_to(await visit.monitor.create_check(settings | {"uuid": uuid}, visit.who), "created")
        except InvalidSetting as error:
            errors = {error.field: str(error)}
        except TooManyChecks as error:
            errors = {"form": str(error)}
    return await _check_form(visit, None, visit.form, errors)


async def edit(visit: Visit) -> Response:
    check = await visit.check()
    settings, errors = await _read_check(visit, check, check.uuid)
    if errors:
        return await _check_form(visit, check, visit.form, errors)
    return _back_to(await visit.monitor.edit_check(check.uuid, settings, visit.who), "saved")


async def ask_pause(visit: Visit) -> Response:
    check = await visit.check()
    return await visit.page("pause.html", check=check, form=forms.pause_form(check), errors={})


async def pause(visit: Visit) -> Response:
    check = await visit.check()
    until, errors = forms.read_pause(visit.form, check, visit.now)
    if not errors:
        try:
            mute = visit.form.get("kind") != "run"
            return _back_to(await visit.monitor.pause_check(check.uuid, visit.who, until, mute=mute))
        except InvalidSetting as error:
            errors = {"form": str(error)}
    return await visit.page("pause.html", UNPROCESSABLE, check=check, form=visit.form, errors=errors)


async def resume(visit: Visit) -> Response:
    check = await visit.check()
    with suppress(NotPaused):  # Its pause ended while the page was open, which is what was wanted.
        await visit.monitor.resume_check(check.uuid, visit.who)
    return _back_to(check)


async def ask_delete(visit: Visit) -> Response:
    return await visit.page("delete.html", check=await visit.check())


async def delete(visit: Visit) -> Response:
    await visit.monitor.delete_check((await visit.check()).uuid, visit.who)
    return redirect("/?done=deleted")


async def test_check(visit: Visit) -> Response:
    check = await visit.check()
    await visit.monitor.send_test_alert(check.uuid)
    return _back_to(check, "tested")


async def test_channels(visit: Visit) -> Response:
    await visit.monitor.send_test_alert()
    return redirect("/alerts?done=tested")


async def _read_check(visit: Visit, check: Check | None, uuid: str) -> tuple[dict[str, Any], forms.Errors]:
    settings, errors = forms.read_check(visit.form, check, visit.channels)
    if visit.account.is_limited:
        settings = {field: value for field, value in settings.items() if field not in REACH_FURTHER}
        errors = {field: error for field, error in errors.items() if field not in REACH_FURTHER}
    try:
        await visit.monitor.database.read(lambda c: refuse_taken_slug(c, settings.get("slug", ""), uuid))
    except InvalidSetting as error:
        errors[error.field] = str(error)
    return settings, errors


async def _check_form(visit: Visit, check: Check | None, form: Form, errors: forms.Errors) -> Response:
    return await visit.page("edit.html", UNPROCESSABLE if errors else 200, check=check, form=form, errors=errors)


def _back_to(check: Check, done: str | None = None) -> Response:
    return redirect(f"/checks/{check.unique_key}" + (f"?done={done}" if done else ""))
