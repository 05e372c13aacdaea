import type { Meta, TlsInfo } from '../../core/engine/replies.ts';
import type { Versioned } from '../store/versioned.ts';

export function timeOf(ms: number): string {
  return new Date(ms).toISOString();
}

export function metaOf({ id, version, createdAt, updatedAt }: Versioned): Meta {
  return { ID: id, Version: { Index: version }, CreatedAt: timeOf(createdAt), UpdatedAt: timeOf(updatedAt) };
}

/** The cluster has no certificate authority of its own. Go's clients read this as they read `{}`. */
export const NO_TLS_INFO: TlsInfo = { TrustRoot: '', CertIssuerSubject: null, CertIssuerPublicKey: null };
