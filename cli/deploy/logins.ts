import { homedir } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../../core/util/log.ts';
import { decodeText } from '../../core/util/text.ts';
import { readIfPresent } from '../../platform/files.ts';
import { readDockerConfig, serverOf } from '../../platform/logins/formats.ts';
import { askHelper, HELPER_TIMEOUT_MS } from '../../platform/logins/helper.ts';

/** The `X-Registry-Auth` for an image, if the user has a login for its registry. */
export type Logins = (image: string) => Promise<string | undefined>;

/** What `docker login` has stored. A registry's helper is asked once. */
export function dockerLogins(folder = process.env.DOCKER_CONFIG || join(homedir(), '.docker')): Logins {
  const file = join(folder, 'config.json');
  const headers = new Map<string, Promise<string | undefined>>();
  return (image) => {
    const server = serverOf(image);
    const header = headers.get(server) ?? headerFor(file, server);
    headers.set(server, header);
    return header;
  };
}

async function headerFor(file: string, server: string): Promise<string | undefined> {
  let source = file;
  try {
    const content = await readIfPresent(file);
    const { login: stored, helpers } = readDockerConfig(content ? decodeText(content) : '', server);
    // As in `docker`, the registry's own helper outranks the general one, and either outranks the file.
    const [helper] = helpers;
    source = helper ?? file;
    const login = helper ? await askHelper(helper, server, AbortSignal.timeout(HELPER_TIMEOUT_MS)) : stored;
    return login && Buffer.from(JSON.stringify({ ...login, serveraddress: server })).toString('base64url');
  } catch (error) {
    throw new Error(`Cannot get the login for ${server} from ${source}: ${messageOf(error)}`);
  }
}
