const privateParts = new WeakMap<Error, [part: string, instead: string]>();

/** Marks the part of a refusal that names other objects, which may be another stack's. */
export function namingOthers<E extends Error>(error: E, part: string, instead: string): E {
  privateParts.set(error, [part, instead]);
  return error;
}

/** The words for a caller who is limited to stacks. `message` may be the error's own with more around it. */
export function discreetly(error: Error, message: string = error.message): string {
  const marked = privateParts.get(error);
  return marked ? message.replace(...marked) : message;
}
