"""Ingestion of finished sessions: the spool, the job queue, the transcript archive and automatic handoffs."""
