export interface ImageReference {
  /** The registry's host and port, or undefined for Docker's own. */
  registry: string | undefined;
  repository: string;
  tag: string | undefined;
  digest: string | undefined;
}

const MAX_REFERENCE_LENGTH = 600;
const MAX_NAME_LENGTH = 255;
const REGISTRY = /^([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:\d{1,5})?$/i;
const COMPONENT = /^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*$/;
const SUFFIXES = /^([^@]+?)(?::(\w[\w.-]{0,127}))?(?:@([a-z0-9+._-]+:[0-9a-f]{32,}))?$/i;

/** Undefined if the text is not an image's name, as the distribution specification spells them. */
export function parseImageReference(text: string): ImageReference | undefined {
  const [, name, tag, digest] = (text.length <= MAX_REFERENCE_LENGTH && SUFFIXES.exec(text)) || [];
  if (name === undefined || name.length > MAX_NAME_LENGTH) return undefined;
  const [first = '', ...rest] = name.split('/');
  const namesRegistry = rest.length > 0 && (/[.:A-Z]/.test(first) || first === 'localhost');
  const path = namesRegistry ? rest : [first, ...rest];
  if ((namesRegistry && !REGISTRY.test(first)) || !path.every((part) => COMPONENT.test(part))) return undefined;
  return { registry: namesRegistry ? first : undefined, repository: path.join('/'), tag, digest };
}

/** Reads HOST[:PORT], or several with commas between, and spells each as a URL's `host` does. */
export function parseRegistryList(text: string): string[] {
  const entries = text.split(',').map((entry) => entry.trim());
  return entries.filter(Boolean).map((entry) => {
    const url = `https://${entry}`;
    if (/^([\w.-]+|\[[\da-f:.]+\])(:\d+)?$/i.test(entry) && URL.canParse(url)) return new URL(url).host;
    throw new Error(`'${entry}' is not a registry. Give HOST or HOST:PORT, such as localhost:5000.`);
  });
}
