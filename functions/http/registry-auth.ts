import { RegistryLogin } from '../../core/protocol/agent.ts';
import { decodeBody } from './body.ts';
import { badRequest } from './errors.ts';

const MAX_HEADER_BYTES = 16 * 1024;

/** Reads `X-Registry-Auth`. */
export function decodeLogin(header: string): RegistryLogin {
  if (header.length > MAX_HEADER_BYTES) throw badRequest(`X-Registry-Auth may take up ${MAX_HEADER_BYTES} bytes`);
  try {
    return decodeBody(RegistryLogin, Buffer.from(header, 'base64url').toString() || header).value;
  } catch {
    // The parser's own complaint would quote the header.
    throw badRequest('X-Registry-Auth must be a JSON object in base64url, as --with-registry-auth sends it');
  }
}
