// /docs: Swagger UI over the OpenAPI document.

import { pastedToken } from "./api.js";

const spec = await (await fetch("openapi.json")).json();
const isStream = (path, method) => Boolean(spec.paths[path][method].responses[200]?.content?.["text/event-stream"]);

/** Swagger UI shows an answer once it has ended, so it would wait on a stream for as long as the run lasts. */
const withoutStreams = () => ({
  statePlugins: { spec: { wrapSelectors: { allowTryItOutFor: () => (_, path, method) => !isStream(path, method) } } },
});

function requestInterceptor(request) {
  const sent = request.headers.Authorization;
  if (sent) request.headers.Authorization = `Bearer ${pastedToken(sent)}`;
  return request;
}

SwaggerUIBundle({
  dom_id: "#swagger-ui",
  // Requests go where this page came from, which may be under a proxy's path prefix.
  spec: { ...spec, servers: [{ url: new URL(".", location).href.slice(0, -1) }] },
  plugins: [withoutStreams],
  requestInterceptor,
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  tryItOutEnabled: true,
  validatorUrl: null,
});
