resource "aws_iam_role" "this" {
  for_each = local.roles

  name                 = each.value.Name
  assume_role_policy   = jsonencode(each.value.AssumeRolePolicyDocument)
  permissions_boundary = each.value.PermissionsBoundary
  tags                 = var.tags
}

resource "aws_iam_role_policy" "this" {
  for_each = merge([
    for key, role in local.roles : {
      for policy in lookup(role, "Policies", []) : "${key}/${policy.PolicyName}" => merge(policy, { role = key })
    }
  ]...)

  role   = aws_iam_role.this[each.value.role].name
  name   = each.value.PolicyName
  policy = jsonencode(each.value.PolicyDocument)
}

resource "aws_iam_policy" "this" {
  for_each = local.policies

  name        = each.value.Name
  description = each.value.Description
  policy      = jsonencode(each.value.PolicyDocument)
  tags        = var.tags
}

resource "aws_iam_role_policy_attachment" "this" {
  for_each = merge([
    for key, role in local.roles : {
      for arn in coalesce(lookup(role, "ManagedPolicyArns", null), []) :
      "${key}/${basename(arn)}" => { role = key, arn = arn }
    }
  ]...)

  role       = aws_iam_role.this[each.value.role].name
  policy_arn = each.value.arn

  # The guardrails are inline policies, and must be there before any right to delete.
  depends_on = [aws_iam_policy.this, aws_iam_role_policy.this]
}
