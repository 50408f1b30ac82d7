# The resources in this module take their settings from the maps in template.tf, which has a map for each type.
# Those name each other by computed ARNs, so that a plan shows every policy in full, and so depends_on gives the order.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

data "aws_caller_identity" "this" {}

data "aws_partition" "this" {}

data "aws_region" "this" {
  lifecycle {
    postcondition {
      condition     = !contains(var.regions, self.region)
      error_message = "regions must not name the provider's region, ${self.region}, which is always covered."
    }
  }
}

data "aws_regions" "enabled" {
  count = local.has_regions ? 1 : 0

  lifecycle {
    postcondition {
      condition     = length(setsubtract(var.regions, self.names)) == 0
      error_message = "regions has a mistyped name, or a region that this account has not enabled: ${join(", ", setsubtract(var.regions, self.names))}."
    }
  }
}

locals {
  account    = data.aws_caller_identity.this.account_id
  dns_suffix = data.aws_partition.this.dns_suffix
  partition  = data.aws_partition.this.partition
  region     = data.aws_region.this.region
}
