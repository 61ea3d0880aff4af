//! Systems whose files come from packages, a directory, a URL or an image.
