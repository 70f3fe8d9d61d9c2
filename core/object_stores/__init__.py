"""S3 and Azure Blob, behind the same storage API as local files."""
