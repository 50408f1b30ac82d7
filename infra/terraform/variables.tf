# The janitor's own settings are in parameters.tf.

variable "name" {
  description = "Begins the name of every resource. Give any but the default to the eks-janitor command as --deployment."
  type        = string
  default     = "eks-janitor"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{0,23}$", var.name))
    error_message = "name must be 1 to 24 lower-case letters, digits and hyphens, and begin with a letter."
  }
}

variable "binaries" {
  description = "A folder that holds intake-ARCHITECTURE.zip and sweeper-ARCHITECTURE.zip. A release's module has its own."
  type        = string
  default     = null

  validation {
    condition = alltrue([
      for name in ["intake", "sweeper"] :
      fileexists("${coalesce(var.binaries, "${path.module}/functions")}/${name}-${var.architecture}.zip")
    ])
    error_message = "intake-${var.architecture}.zip or sweeper-${var.architecture}.zip is missing: set binaries to a folder that holds both, such as a release."
  }
}

variable "tags" {
  description = "Put on every resource that takes tags."
  type        = map(string)
  default     = {}
  nullable    = false
}
