resource "aws_cloudtrail" "this" {
  for_each = local.trails

  name                          = each.value.Name
  s3_bucket_name                = each.value.S3BucketName
  enable_logging                = each.value.IsLogging
  is_multi_region_trail         = each.value.IsMultiRegionTrail
  include_global_service_events = each.value.IncludeGlobalServiceEvents
  enable_log_file_validation    = each.value.EnableLogFileValidation
  tags                          = var.tags

  event_selector {
    include_management_events = one(each.value.EventSelectors).IncludeManagementEvents
    read_write_type           = one(each.value.EventSelectors).ReadWriteType
  }

  depends_on = [aws_s3_bucket_policy.this]
}

# Without force_destroy: an audit log goes only when a person empties its bucket.
resource "aws_s3_bucket" "this" {
  for_each = local.buckets

  bucket = each.value.Name
  tags   = var.tags
}

resource "aws_s3_bucket_server_side_encryption_configuration" "this" {
  for_each = { for key, bucket in local.buckets : key => one(bucket.BucketEncryption.ServerSideEncryptionConfiguration) }

  bucket = aws_s3_bucket.this[each.key].bucket

  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm = each.value.ServerSideEncryptionByDefault.SSEAlgorithm
    }
  }
}

resource "aws_s3_bucket_public_access_block" "this" {
  for_each = { for key, bucket in local.buckets : key => bucket.PublicAccessBlockConfiguration }

  bucket                  = aws_s3_bucket.this[each.key].bucket
  block_public_acls       = each.value.BlockPublicAcls
  block_public_policy     = each.value.BlockPublicPolicy
  ignore_public_acls      = each.value.IgnorePublicAcls
  restrict_public_buckets = each.value.RestrictPublicBuckets
}

resource "aws_s3_bucket_lifecycle_configuration" "this" {
  for_each = { for key, bucket in local.buckets : key => one(bucket.LifecycleConfiguration.Rules) }

  bucket = aws_s3_bucket.this[each.key].bucket

  rule {
    id     = "expire"
    status = each.value.Status

    filter {}

    expiration {
      days = each.value.ExpirationInDays
    }
  }
}

resource "aws_s3_bucket_policy" "this" {
  for_each = local.bucket_policies

  bucket = each.value.Bucket
  policy = jsonencode(each.value.PolicyDocument)

  depends_on = [aws_s3_bucket_public_access_block.this]
}
