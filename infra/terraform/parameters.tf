# Written from ../template.yaml by `make generate`. Change that file, not this one.

variable "mode" {
  description = "In report mode the janitor only plans and notifies, and its role has no right to change anything."
  type        = string
  nullable    = false

  validation {
    condition     = contains(["fix", "report"], var.mode)
    error_message = "mode must be one of fix, report."
  }
}

variable "regions" {
  description = "Other regions to cover. The region of this module is always covered."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for item in var.regions : item != "" && can(regex("^([a-z]{2,4}(-[a-z]+)+-[0-9]+)?$", item))])
    error_message = "regions must be region names, such as us-east-1,eu-west-2."
  }
}

variable "stack_name_pattern" {
  description = "The stacks that the janitor may help and retry. Names, with * and ? as wildcards. Left empty, it clears the way of any stack and retries only eksctl-*."
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = can(regex("^( *[A-Za-z0-9*?-]+ *(, *[A-Za-z0-9*?-]+ *){0,9})?$", join(",", var.stack_name_pattern))) && length(join(",", var.stack_name_pattern)) <= 256
    error_message = "stack_name_pattern must be up to 10 stack names (256 characters), in which * and ? are wildcards."
  }
}

variable "cluster_name_pattern" {
  description = "The clusters that the janitor may help. Names, with * and ? as wildcards."
  type        = list(string)
  default     = ["*"]
  nullable    = false

  validation {
    condition     = can(regex("^ *[A-Za-z0-9_*?-]+ *(, *[A-Za-z0-9_*?-]+ *){0,9}$", join(",", var.cluster_name_pattern))) && length(join(",", var.cluster_name_pattern)) <= 256
    error_message = "cluster_name_pattern must be up to 10 cluster names (256 characters), in which * and ? are wildcards."
  }
}

variable "role_name_pattern" {
  description = "The node roles that the janitor may free of policies. Names, with * and ? as wildcards."
  type        = list(string)
  default     = ["eksctl-*"]
  nullable    = false

  validation {
    condition     = can(regex("^ *[A-Za-z0-9_+=.@*?-]+ *(, *[A-Za-z0-9_+=.@*?-]+ *){0,9}$", join(",", var.role_name_pattern))) && length(join(",", var.role_name_pattern)) <= 256
    error_message = "role_name_pattern must be up to 10 role names (256 characters, no paths), in which * and ? are wildcards."
  }
}

variable "retry" {
  description = "Delete a failed stack or nodegroup again once its way is clear. Without this, no role has the right to."
  type        = bool
  default     = true
  nullable    = false
}

variable "terminate_orphan_nodes" {
  description = "Terminate the Karpenter instances of a dead cluster."
  type        = bool
  default     = false
  nullable    = false
}

variable "remove_unowned_interfaces" {
  description = "Delete a detached network interface of unknown make when it holds a resource that is being deleted."
  type        = bool
  default     = false
  nullable    = false
}

variable "notification_email" {
  description = "An address to subscribe to notices and alarms."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^([^@\\s,]+@[^@\\s,]+)?$", var.notification_email))
    error_message = "notification_email must be one email address, or empty."
  }
}

variable "topic_notices" {
  description = "The notices that mail and the topic's other subscribers get. Alarms always go."
  type        = string
  default     = "all"
  nullable    = false

  validation {
    condition     = contains(["all", "needs-person"], var.topic_notices)
    error_message = "topic_notices must be one of all, needs-person."
  }
}

variable "slack_channel" {
  description = "A Slack channel for notices and alarms, as WORKSPACE_ID/CHANNEL_ID. Authorise the workspace in Amazon Q Developer first."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^(T[0-9A-Z]+/[0-9A-Z]+)?$", var.slack_channel))
    error_message = "slack_channel must be a workspace id and a channel id, such as T0123ABCD/C0456EFGH, or empty."
  }
}

variable "teams_channel" {
  description = "A Teams channel for notices and alarms, as TENANT_ID/TEAM_ID/CHANNEL_ID. Authorise the team in Amazon Q Developer first."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^([0-9A-Fa-f-]{36}/[0-9A-Fa-f-]{36}/[A-Za-z0-9_=+.-]*%3[Aa][A-Za-z0-9_=+.-]*%40[A-Za-z0-9_=+.-]*)?$", var.teams_channel))
    error_message = "teams_channel must be TENANT_ID/TEAM_ID/CHANNEL_ID, with the channel id as its link has it (19%3A...%40thread.tacv2), or empty."
  }
}

variable "create_chat_topic" {
  description = "Create the chat topic even with no channel set, for an Amazon Q Developer configuration of your own to subscribe to."
  type        = bool
  default     = false
  nullable    = false
}

variable "chat_notices" {
  description = "The notices that chat gets. Alarms always go."
  type        = string
  default     = "needs-person"
  nullable    = false

  validation {
    condition     = contains(["all", "needs-person"], var.chat_notices)
    error_message = "chat_notices must be one of all, needs-person."
  }
}

variable "hub_account_id" {
  description = "The account whose eks-janitor hub, in this region, also gets the notices, reports and alarms."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^([0-9]{12})?$", var.hub_account_id))
    error_message = "hub_account_id must be an account id of 12 digits, or empty."
  }
}

variable "permissions_boundary" {
  description = "The ARN of a policy to set as the permissions boundary of every role in this module."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = can(regex("^(arn:[a-z-]+:iam::([0-9]{12}|aws):policy/.+)?$", var.permissions_boundary))
    error_message = "permissions_boundary must be the ARN of a managed policy, or empty."
  }
}

variable "create_trail" {
  description = "Create a CloudTrail trail. Without any trail, the janitor does not hear of EKS and EC2 calls."
  type        = bool
  default     = false
  nullable    = false
}

variable "architecture" {
  description = "The architecture that the two binaries were built for."
  type        = string
  default     = "x86_64"
  nullable    = false

  validation {
    condition     = contains(["x86_64", "arm64"], var.architecture)
    error_message = "architecture must be one of x86_64, arm64."
  }
}

variable "log_retention_days" {
  description = "How long to keep the functions' logs and, with CreateTrail, the trail's files."
  type        = number
  default     = 90
  nullable    = false

  validation {
    condition = contains([
      7,
      14,
      30,
      60,
      90,
      120,
      150,
      180,
      365,
      400,
      545,
      731,
      1096,
      1827,
      2192,
      2557,
      2922,
      3288,
      3653,
    ], var.log_retention_days)
    error_message = "log_retention_days must be one of 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653."
  }
}
