import 'reflect-metadata';
import { createPrivateKey, KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import { pinOf } from '../../core/protocol/credentials.ts';
import { messageOf } from '../../core/util/log.ts';
import { decodeText } from '../../core/util/text.ts';

/** PEM. `cert` may be a chain, its own certificate first. */
export interface KeyPair {
  cert: string;
  key: string;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 24 * 3600 * 1000;
const AUTHORITY_LIFE_MS = 30 * 365 * DAY_MS;

export async function makeAuthority(now: number): Promise<KeyPair> {
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=Starling cluster authority',
    // A day early, for hosts whose clocks are behind.
    notBefore: new Date(now - DAY_MS),
    notAfter: new Date(now + AUTHORITY_LIFE_MS),
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return { cert: `${certificate.toString('pem')}\n`, key: pemOf(keys.privateKey) };
}

/**
 * A server's certificate for these host names and addresses, followed by the authority's, which clients look for in
 * the handshake. Its key is never stored, so it may last as long as the authority and cannot expire under a server.
 */
export async function issueCertificate(authority: KeyPair, names: string[]): Promise<KeyPair> {
  checkPair(authority, 'ca.pem', 'ca.key');
  const issuer = new x509.X509Certificate(authority.cert);
  const signingKey = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.create({
    subject: 'CN=Starling server',
    issuer: issuer.subjectName,
    notBefore: issuer.notBefore,
    notAfter: issuer.notAfter,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', signingKey, ALGORITHM, false, ['sign']),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension(names.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }))),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return { cert: `${certificate.toString('pem')}\n${authority.cert}`, key: pemOf(keys.privateKey) };
}

export function pinOfAuthority({ cert }: KeyPair): string {
  return pinOf(new X509Certificate(cert).raw);
}

/** As a browser shows it. */
export function fingerprintOf({ cert }: KeyPair): string {
  return new X509Certificate(cert).fingerprint256;
}

/** The operator's own certificate and key. */
export async function readKeyPair(certFile: string, keyFile: string): Promise<KeyPair> {
  const read = (file: string): Promise<string> =>
    readFile(file).then(decodeText, (error) => {
      throw new Error(`Cannot read ${file}: ${messageOf(error)}`);
    });
  const pair = { cert: await read(certFile), key: await read(keyFile) };
  checkPair(pair, certFile, keyFile);
  return pair;
}

/** The names and addresses that a certificate vouches for, leaving out wildcards. */
export function namesIn({ cert }: KeyPair): string[] {
  const own = new x509.X509Certificate(new X509Certificate(cert).toString());
  const names = own.getExtension(x509.SubjectAlternativeNameExtension)?.names.items ?? [];
  return names
    .filter(({ type, value }) => type === 'ip' || (type === 'dns' && !value.includes('*')))
    .map(({ value }) => value);
}

function checkPair({ cert, key }: KeyPair, certFile: string, keyFile: string): void {
  const certificate = parsed(() => new X509Certificate(cert), `${certFile} is not a certificate in PEM form.`);
  const privateKey = parsed(() => createPrivateKey(key), `${keyFile} is not an unencrypted private key in PEM form.`);
  if (!certificate.checkPrivateKey(privateKey)) {
    throw new Error(
      `The key in ${keyFile} does not match the certificate in ${certFile}. ` +
        'Use the key that the certificate was made for; in a chain, that certificate comes first.',
    );
  }
}

function parsed<T>(parse: () => T, complaint: string): T {
  try {
    return parse();
  } catch (cause) {
    throw new Error(complaint, { cause });
  }
}

function newKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

function pemOf(key: webcrypto.CryptoKey): string {
  return KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString();
}
