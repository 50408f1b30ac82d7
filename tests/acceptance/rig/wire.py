"""AWS wire formats, driven by botocore's service models so that no field name is typed by hand."""

import json
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

import botocore.session
from botocore.model import OperationModel, ServiceModel, Shape

Json = dict[str, Any]
Value = Any
"""Whatever may stand inside a JSON document, a template or an AWS request."""
Reply = tuple[int, dict[str, str], bytes]


class AwsError(Exception):
    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.message, self.status = code, message, status


@dataclass
class Call:
    key: str
    region: str
    service: str
    model: OperationModel
    params: Json

    @property
    def action(self) -> str:
        return f"{self.model.service_model.signing_name}:{self.model.name}"


@cache
def service_model(name: str) -> ServiceModel:
    return botocore.session.get_session().get_service_model(name)


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse(method: str, url: str, headers: Value, body: bytes) -> Call:
    scope = re.search(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/", headers.get("Authorization", ""))
    if not scope:
        raise ValueError("the request is not signed")
    key, region, service = scope.groups()
    form = {k: v[0] for k, v in parse_qs(body.decode(), keep_blank_values=True).items()}
    if service == "elasticloadbalancing":
        service = "elb" if form.get("Version") == "2012-06-01" else "elbv2"
    model = service_model(service)
    if model.protocol == "json":
        operation = model.operation_model(headers["X-Amz-Target"].split(".")[-1])
        params = json.loads(body or b"{}")
    elif model.protocol == "rest-json":
        operation, params = _route(model, method, url, body)
    else:
        operation = model.operation_model(form["Action"])
        params = _from_form(operation.input_shape, _tree(form), model.protocol == "ec2")
    return Call(key, region, service, operation, params)


def _route(model: ServiceModel, method: str, url: str, body: bytes) -> tuple[OperationModel, Json]:
    parts = urlsplit(url)
    for name in model.operation_names:
        operation = model.operation_model(name)
        pattern = re.sub(r"\{(\w+)\+?\}", r"(?P<\1>[^/]+)", operation.http["requestUri"])
        found = operation.http["method"] == method and re.fullmatch(pattern, parts.path)
        if found:
            params = {k: v[0] for k, v in parse_qs(parts.query).items()} | json.loads(body or b"{}")
            for member, shape in operation.input_shape.members.items():
                if shape.serialization.get("location") == "uri":
                    params[member] = unquote(found[shape.serialization["name"]])
            return operation, params
    raise ValueError(f"no operation at {method} {url}")


def _tree(form: dict[str, str]) -> Json:
    root: Json = {}
    for path, value in form.items():
        *branches, leaf = path.split(".")
        node = root
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf] = value
    return root


def _from_form(shape: Shape | None, node: Value, ec2: bool) -> Value:
    if shape is None:
        return {}
    if shape.type_name == "structure":
        found = {}
        for member, inner in shape.members.items():
            name = inner.serialization.get("name", member)
            if ec2:
                name = inner.serialization.get("queryName", name[0].upper() + name[1:])
            if name in node:
                found[member] = _from_form(inner, node[name], ec2)
        return found
    if shape.type_name in ("list", "map"):
        items = node if ec2 else next(iter((node or {"": {}}).values()))
        items = [items[i] for i in sorted(items, key=int)]
        if shape.type_name == "list":
            return [_from_form(shape.member, item, ec2) for item in items]
        key, value = shape.key.serialization.get("name", "key"), shape.value.serialization.get("name", "value")
        return {item[key]: _from_form(shape.value, item[value], ec2) for item in items}
    if shape.type_name == "boolean":
        return node == "true"
    return int(node) if shape.type_name in ("integer", "long") else node


def _text(text: str) -> str:
    """Control characters go as references, as S3 is known to send them. What EC2 does is unverified."""
    return re.sub(r"[\x00-\x08\x0b-\x1f]", lambda found: f"&#x{ord(found[0]):x};", escape(text))


def _xml(shape: Shape, value: Value) -> str:
    """Members that the shape lacks are left out, so state dicts may carry private keys."""
    if shape.type_name == "structure":
        return "".join(
            _element(inner.serialization.get("name", member), inner, value[member])
            for member, inner in shape.members.items()
            if value.get(member) is not None
        )
    if shape.type_name == "list":
        return "".join(_element(shape.member.serialization.get("name", "member"), shape.member, v) for v in value)
    if shape.type_name == "timestamp":
        return datetime.fromtimestamp(value, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return str(value).lower() if shape.type_name == "boolean" else _text(str(value))


def _element(name: str, shape: Shape, value: Value) -> str:
    return f"<{name}>{_xml(shape, value)}</{name}>"


def success(call: Call, result: Json) -> Reply:
    service, name, request_id = call.model.service_model, call.model.name, uuid.uuid4()
    if service.protocol.endswith("json"):
        return 200, {"Content-Type": "application/json"}, json.dumps(result).encode()
    shape = call.model.output_shape
    body = _xml(shape, result) if shape else ""
    if service.protocol == "ec2":
        body = f"<requestId>{request_id}</requestId>{body}"
    else:
        body = f"<{name}Result>{body}</{name}Result>" if shape else ""
        body += f"<ResponseMetadata><RequestId>{request_id}</RequestId></ResponseMetadata>"
    text = f'<{name}Response xmlns="{service.metadata["xmlNamespace"]}">{body}</{name}Response>'
    return 200, {"Content-Type": "text/xml"}, text.encode()


def failure(call: Call, error: AwsError) -> Reply:
    protocol = call.model.service_model.protocol
    if protocol.endswith("json"):
        body = json.dumps({"__type": error.code, "message": error.message})
        return error.status, {"Content-Type": "application/json", "x-amzn-ErrorType": error.code}, body.encode()
    detail = f"<Code>{error.code}</Code><Message>{_text(error.message)}</Message>"
    if protocol == "ec2":
        body = f"<Response><Errors><Error>{detail}</Error></Errors><RequestID>{uuid.uuid4()}</RequestID></Response>"
    else:
        body = f"<ErrorResponse><Error><Type>Sender</Type>{detail}</Error></ErrorResponse>"
    return error.status, {"Content-Type": "text/xml"}, body.encode()
