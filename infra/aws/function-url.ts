/**
 * A public, streaming URL. SST's own `url` makes these three at once, and Lambda refuses overlapping changes to a
 * function. Their names and parent are the ones that SST gives, so a stage that was deployed that way keeps its URL.
 */
export function createFunctionUrl(name: string, parent: sst.aws.Function): $util.Output<string> {
  // The API checks tokens itself, and the dashboard has the same origin, so there is no CORS.
  const url = new aws.lambda.FunctionUrl(
    `${name}Url`,
    { functionName: parent.name, authorizationType: 'NONE', invokeMode: 'RESPONSE_STREAM' },
    { parent },
  );
  const anyone = { function: parent.name, principal: '*' };
  const access = new aws.lambda.Permission(
    `${name}PublicFunctionUrlAccess`,
    { ...anyone, action: 'lambda:InvokeFunctionUrl', functionUrlAuthType: 'NONE' },
    { parent, dependsOn: url },
  );
  new aws.lambda.Permission(
    `${name}InvokeFunction`,
    { ...anyone, action: 'lambda:InvokeFunction', invokedViaFunctionUrl: true },
    { parent, dependsOn: access },
  );
  return url.functionUrl;
}
