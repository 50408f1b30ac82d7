"""The baseline: takes one event, makes the AWS calls that it lists with boto3, and replies. It decides nothing."""

import contextlib
import functools
import http.client
import json
import os
from typing import Any

import boto3
from botocore import xform_name
from botocore.exceptions import ClientError

KEY = {"pk": {"S": "baseline"}}
REQUIRED: dict[str, dict[str, Any]] = {
    "GetItem": {"TableName": "jobs", "Key": KEY},
    "PutItem": {"TableName": "jobs", "Item": KEY},
    "Query": {"TableName": "jobs"},
    "SendMessage": {"QueueUrl": "tickets", "MessageBody": "{}"},
    "DescribeCluster": {"name": "shop"},
    "DeleteNetworkInterface": {"NetworkInterfaceId": "eni-0123456789abcdef0"},
}

client: Any = functools.cache(boto3.client)
runtime = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
while True:
    runtime.request("GET", "/2018-06-01/runtime/invocation/next")
    for service, operation in json.load(runtime.getresponse()):
        with contextlib.suppress(ClientError):  # EKS answers that the cluster is gone.
            getattr(client(service), xform_name(operation))(**REQUIRED.get(operation, {}))
    runtime.request("POST", "/2018-06-01/runtime/invocation/1/response", b"{}")
    runtime.getresponse().read()
