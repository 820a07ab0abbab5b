FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts
RUN chmod +x dist/cli/main.js && ln -s ../../dist/cli/main.js node_modules/.bin/toolgate

FROM node:24-slim
ENV NODE_ENV=production
ENV PATH=/app/node_modules/.bin:$PATH
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY package.json ./
COPY policies policies
COPY schemas schemas
COPY web web
# The base image's `node` user, by number so that Kubernetes can tell that it is not root. It owns no file of /app.
USER 1000:1000
EXPOSE 8080 9090
ENTRYPOINT ["toolgate"]
CMD ["serve", "--config", "/etc/toolgate/config/toolgate.yaml"]
