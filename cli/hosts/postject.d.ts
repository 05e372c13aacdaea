declare module 'postject' {
  const postject: {
    inject(file: string, resource: string, data: Buffer, options: { sentinelFuse: string }): Promise<void>;
  };
  export default postject;
}
